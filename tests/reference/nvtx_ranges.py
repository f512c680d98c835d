"""Annotates itself in every way that Python's nvtx package has, from several threads, for record.sh."""

import threading

import nvtx


@nvtx.annotate(domain="model")
def layer(index: int) -> None:
    nvtx.push_range(f"layer {index}", color="red", category="compute")
    nvtx.mark("tick", domain="model")
    nvtx.pop_range()


def work(interval: tuple) -> None:
    for step in range(50):
        with nvtx.annotate("step", payload=step):
            for index in range(3):
                layer(index)
            nvtx.end_range(nvtx.start_range("größe", domain="données"))
    nvtx.end_range(interval)


threads = [threading.Thread(target=work, args=(nvtx.start_range("ended by another thread"),)) for _ in range(3)]
with nvtx.annotate("main"):
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
