"""The program that a nursery and its workers run. A worker's part: set up, then answer calls."""

import faulthandler
import os
import pickle
import resource
import socket
import sys
from time import monotonic_ns

from slatewise.contract.errors import ConfigError, RequestError
from slatewise.workers import nursery, replies
from slatewise.workers.forwarding import Forwarding
from slatewise.workers.requests import NOTICE, read_request
from slatewise.workers.runner import Answer, Runner, printable


def main(output: int, channel_fd: int, segment: int, telemetry: int, lifeline: int) -> None:
    """Serve until the service closes the channel."""
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    for descriptor in (channel_fd, segment, telemetry, lifeline):
        os.set_inheritable(descriptor, False)
    channel = socket.socket(fileno=channel_fd)
    # A fork of this process must neither answer for it nor hide its death.
    os.register_at_fork(after_in_child=channel.close)
    faulthandler.enable()

    number, header, end = NOTICE.unpack(channel.recv(NOTICE.size, socket.MSG_WAITALL))
    spec, memory_mb, log_level = pickle.loads(os.pread(segment, end - header, header))
    forwarding = Forwarding(socket.socket(fileno=telemetry), log_level)
    if memory_mb:
        _limit_memory(memory_mb * 2**20)
    try:
        runner = Runner(spec, "process")
    except ConfigError as error:
        hint = f" (memory_mb is {memory_mb})" if isinstance(error.__cause__, MemoryError) else ""
        channel.sendall(replies.frame(number, printable(f"{error}{hint}")))
        return
    channel.sendall(replies.frame(number, runner.info))

    while notice := channel.recv(NOTICE.size, socket.MSG_WAITALL):
        began = monotonic_ns()
        number, header, end = NOTICE.unpack(notice)
        answer = _answer(runner, forwarding, os.pread(segment, end, 0), header)
        channel.sendall(replies.encode(number, answer, monotonic_ns() - began))
    runner.close()


def _answer(
    runner: Runner, forwarding: Forwarding, data: bytes, header: int
) -> Answer | RequestError:
    candidates, context, overrides, under, parent = read_request(data, header)
    try:
        with forwarding.under(parent):
            return runner.run(candidates, context, overrides, under)
    except RequestError as error:
        return error


def _limit_memory(size: int) -> None:
    # Unlike the address space, this leaves out libraries and mapped files, such as a model's.
    if sys.platform == "linux":
        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        size = size if most == resource.RLIM_INFINITY else min(size, most)
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))


if __name__ == "__main__":
    main(*nursery.breed(socket.socket(fileno=int(sys.argv[1]))))
