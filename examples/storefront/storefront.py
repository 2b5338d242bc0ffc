"""A Serve application of your own, which calls slatewise by handle.

serve run storefront:build config=shop/slatewise.yaml
"""

from fastapi import FastAPI, HTTPException
from fastapi.responses import PlainTextResponse
from ray import serve
from ray.serve.handle import DeploymentHandle

import slatewise
import slatewise_serve

api = FastAPI()


@serve.deployment(ray_actor_options={"num_cpus": 0}, max_ongoing_requests=100)
@serve.ingress(api)
class Storefront:
    def __init__(self, slates: DeploymentHandle) -> None:
        self.slates = slates

    @api.get("/home/{user_id}")
    async def home(self, user_id: str, k: int = 10) -> dict:
        try:
            slate = await self.slates.recommend.remote(user_id=user_id, k=k)
        except slatewise.RequestError as error:
            raise HTTPException(422, str(error.cause)) from None
        return {"slate_id": slate["slate_id"], "items": [item["id"] for item in slate["items"]]}

    @api.post("/click/{slate_id}/{item_id}")
    async def click(self, slate_id: str, item_id: str) -> dict:
        return await self.slates.feedback.remote([{"slate_id": slate_id, "item_id": item_id}])

    @api.get("/metrics", response_class=PlainTextResponse)
    async def metrics(self) -> str:
        return await self.slates.metrics.remote()


def build(args: dict[str, str]) -> serve.Application:
    return Storefront.bind(slatewise_serve.build(args["config"]))
