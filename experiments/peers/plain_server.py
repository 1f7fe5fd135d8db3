"""The obvious way to put a live recommender behind HTTP: FastAPI and a lock, with nothing on disk."""

import socket
import sys
import threading
import time
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

import nssr_jax as nj
import streamgraph as sg


class Event(BaseModel):
    user: str
    item: str


class Asked(BaseModel):
    user: str
    k: int = 10


def serve(model: str, snapshot: str) -> None:
    nj.use_compilation_cache()
    graph: Any = sg.load(snapshot)
    live, lock, app = nj.LiveRecommender(nj.load(model), graph), threading.Lock(), FastAPI()

    @app.post("/recommend")
    def recommend(body: Asked) -> nj.Recommendation:
        with lock:
            return live.answer(nj.Query(body.user, body.k))

    @app.post("/events")
    def events(body: list[Event]) -> dict[str, int]:
        with lock:
            for event in body:
                live.learn(event.user, event.item, time.time())
        return {"accepted": len(body)}

    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    print(f"serving on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


if __name__ == "__main__":
    serve(*sys.argv[1:])
