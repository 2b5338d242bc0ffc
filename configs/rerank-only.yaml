# A last stage behind your own retrieval and ranker: callers send candidates to /v1/rerank.
pipelines:
  default:
    deadline_ms: 25
    rules:
      - {type: cap, attribute: category, max: 3}
    rerank:
      - {plugin: dpp, params: {diversity: 0.3}}
