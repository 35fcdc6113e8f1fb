"""A lock held through redis-py or kazoo.

Usage: foreign_client.py redis|write|read ADDRESS NAME

Each line of input (try, wait or release) gets one line of output, True or False.
"""

import sys

import redis
from kazoo.client import KazooClient


def main(kind: str, address: str, name: str) -> None:
    if kind == "redis":
        lock = redis.Redis.from_url(address).lock(name, timeout=60)
    else:
        client = KazooClient(address)
        client.start()
        recipe = client.WriteLock if kind == "write" else client.ReadLock
        lock = recipe(f"/{name}")

    for line in sys.stdin:
        if line.strip() == "release":
            lock.release()
            print(True, flush=True)
        else:
            print(lock.acquire(blocking=line.strip() == "wait"), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
