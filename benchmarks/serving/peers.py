"""What one would otherwise deploy: `python -m benchmarks.serving.peers KIND FOLDER PORT`."""

import signal
import sys
from pathlib import Path

from pydantic import BaseModel

from benchmarks.serving.work import Plain


class Query(BaseModel):
    user_id: int
    k: int


def fastapi(folder: Path, port: int) -> None:
    """One uvicorn process that does all the work."""
    import uvicorn
    from fastapi import FastAPI
    from fastapi.responses import JSONResponse

    app, plain = FastAPI(), Plain(folder)

    @app.post("/v1/recommend")
    async def recommend(query: Query) -> JSONResponse:
        rows = plain.retrieve(query.user_id)
        return JSONResponse(plain.rerank(rows, plain.score(query.user_id, rows), query.k))

    uvicorn.run(app, port=port, log_level="warning", access_log=False)


def chain(folder: Path, port: int) -> None:
    """An ingress and three deployments, as Ray Serve's guide to composition lays them out."""
    import ray
    from ray import serve

    class Stage:
        def __init__(self) -> None:
            self.plain = Plain(folder)

        async def __call__(self, step: str, *arguments: object) -> object:
            return getattr(self.plain, step)(*arguments)

    class Ingress:
        def __init__(self, *stages: serve.handle.DeploymentHandle) -> None:
            self.retrieve, self.score, self.rerank = stages

        async def __call__(self, request):
            query = Query.model_validate_json(await request.body())
            rows = await self.retrieve.remote("retrieve", query.user_id)
            scores = await self.score.remote("score", query.user_id, rows)
            return await self.rerank.remote("rerank", rows, scores, query.k)

    # Serve's defaults, except that four replicas have to fit on two cores and log nothing.
    options = {"ray_actor_options": {"num_cpus": 0}, "logging_config": {"enable_access_log": False}}
    stages = [serve.deployment(name=name, **options)(Stage).bind() for name in "abc"]
    ray.init(address="local", include_dashboard=False, log_to_driver=False, num_cpus=0)
    serve.start(http_options={"port": port}, logging_config=options["logging_config"])
    serve.run(serve.deployment(**options)(Ingress).bind(*stages))
    signal.pause()


if __name__ == "__main__":
    {"fastapi": fastapi, "chain": chain}[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]))
