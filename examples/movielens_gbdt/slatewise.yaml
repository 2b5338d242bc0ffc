# train.py copies this file beside the catalogue and the model that it writes.
catalog: .
features:
  defaults:
    item: {year: 1995, mean_rating: 3.3}
    user: {mean_rating: 3.6, films: 0}
    request: {hour: 20}
pipelines:
  default:
    score:
      plugin: onnx
      params:
        model: ranker.onnx
        inputs:
          - score
          - year
          - mean_rating
          - raters
          - category=Drama
          - category=Comedy
          - user.mean_rating
          - user.films
          - request.hour
    rerank:
      - {plugin: mmr, params: {diversity: 0.3}}
