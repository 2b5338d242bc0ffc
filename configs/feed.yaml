# A home feed: as diverse as 2% of relevance buys, with business rules and a little exploration.
# Copy it into a folder that `slatewise ingest` wrote, and name your own attributes.
catalog: .
pipelines:
  default:
    rules:
      - {type: filter, attribute: in_stock, equals: true}
      - {type: cap, attribute: category, max: 4}
      - {type: spacing, attribute: brand, gap: 1}
    rerank:
      - {plugin: dpp, max_relevance_loss: 0.02}
      - {plugin: explore, params: {share: 0.05, protect_top: 3}}
