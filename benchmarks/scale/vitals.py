"""What a process holds on to, and whether that grows or stays behind."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from benchmarks.overhead.processes import allocated_mib
from benchmarks.scale.claims import Claim
from benchmarks.scale.node import Node


@dataclass(frozen=True)
class Vitals:
    """`sockets` are those to clients and the upstream, and `descriptors` all the others."""

    moment: float
    mib: float
    sockets: int
    descriptors: int
    tasks: int
    open_requests: int

    @classmethod
    async def of(cls, node: Node, upstream: Node) -> Self:
        process = node.process
        sockets = sum(
            bool(each.raddr) and (each.laddr.port == node.port or each.raddr.port == upstream.port)
            for each in process.net_connections("tcp")
        )
        held = time.monotonic(), allocated_mib(process), sockets, process.num_fds() - sockets
        health = await node.health()
        return cls(*held, health["tasks"], health["open_requests"])


@dataclass
class History:
    """`rested` is from a pause after the first traffic, and `final` from after the last."""

    name: str
    rested: Vitals
    warming: Sequence[Vitals]
    warm: Sequence[Vitals]
    final: Vitals

    @property
    def mib_an_hour(self) -> float:
        hours = [vitals.moment / 3600 for vitals in self.warm]
        return statistics.linear_regression(hours, [vitals.mib for vitals in self.warm]).slope

    def flat_memory(self, allowed_mib: float) -> Claim:
        minutes = (self.warm[-1].moment - self.warm[0].moment) / 60
        growth = self.mib_an_hour * minutes / 60
        evidence = f"{growth:+.2f} MiB in {minutes:.1f} min, of {allowed_mib:g} allowed"
        return Claim(f"{self.name}: memory is flat", growth <= allowed_mib, evidence)

    def nothing_left(self) -> list[Claim]:
        # Pools of connections to the store grow under load, and keep what they have.
        pooled = max(vitals.descriptors for vitals in [self.rested, *self.warming])
        left_and_allowed = {
            "tasks": (self.final.tasks, self.rested.tasks),
            "open requests": (self.final.open_requests, self.rested.open_requests),
            "sockets": (self.final.sockets, 0),
            "other descriptors": (self.final.descriptors, pooled),
        }
        return [
            Claim(f"{self.name}: no {what} leaked", left <= most, f"{left} left, {most} allowed")
            for what, (left, most) in left_and_allowed.items()
        ]
