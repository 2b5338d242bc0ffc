# A re-rank-only service that takes features and vectors from Feast. Run fill.py first.
features:
  budget_ms: 50
  feast:
    repo: .
    service: ranking
    vector: products:embedding
  defaults:
    item: {ctr: 0.01, in_stock: true}
    user: {loyalty: 0}
pipelines:
  default:
    score:
      plugin: linear
      params: {weights: {score: 1, ctr: 10, user.loyalty: 1}}
    rules:
      - {type: filter, attribute: in_stock, equals: true}
    rerank:
      - {plugin: mmr, params: {diversity: 0.5}}
