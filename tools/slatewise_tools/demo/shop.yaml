# A generated shop: 1,200 products in near-identical colours, and 300 generated shoppers.
catalog: .
pipelines:
  default:
    rules:
      - {type: cap, attribute: category, max: 5}
    rerank:
      - {plugin: dpp, params: {diversity: 0.3}}
      - {plugin: explore, params: {share: 0.05}}
  by_score:
    rerank: []
