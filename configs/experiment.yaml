# An A/B test of diversity against score order, while a third plugin is measured in the shadow.
# Copy it into a folder that `slatewise ingest` wrote.
catalog: .
experiment:
  name: diversity-1
  arms: {default: 9, diverse: 1}
pipelines:
  default:
    rerank:
      - {plugin: ssd, shadow: true}
  diverse:
    rerank:
      - {plugin: dpp, params: {diversity: 0.3}}
