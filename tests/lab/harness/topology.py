"""Writes topology files for fabrics that --hosts does not give."""

from collections.abc import Callable


def fat_tree(pods: int, leaves: int, hosts: int, planes: int, cores: int = 0,
             rate: Callable[[str, str], str | None] = lambda lower, upper: "4xEDR") -> str:
    """In each pod, each leaf has a cable to each of `planes` spines, and each of those to the cores of its plane.

    A leaf's ports are its hosts' and then its spines'. `rate` takes a cable's ends, and gives None to leave it out.
    """
    lines = []

    def cable(lower: str, port: int, upper: str, upper_port: int) -> None:
        if speed := rate(lower, upper):
            lines.append(f'[{port}] "{upper}"[{upper_port}] # {speed}')

    for spine in range(pods * planes):
        lines.append(f'Switch {leaves + cores} "spine{spine}"')
        for core in range(cores):
            cable(f"spine{spine}", leaves + core + 1, f"core{spine % planes * cores + core}", spine // planes + 1)
    lines += [f'Switch {pods} "core{core}"' for core in range(planes * cores)]
    for leaf in range(pods * leaves):
        lines.append(f'Switch {hosts + planes} "leaf{leaf}"')
        for plane in range(planes):
            cable(f"leaf{leaf}", hosts + plane + 1, f"spine{leaf // leaves * planes + plane}", leaf % leaves + 1)
    for host in range(pods * leaves * hosts):
        lines.append(f'Ca 1 "node{host + 1}"')
        cable(f"node{host + 1}", 1, f"leaf{host // hosts}", host % hosts + 1)
    return "\n".join(lines) + "\n"


class Topology:
    """Hosts on one leaf switch, in the order added. The SM runs on a spine above it."""

    def __init__(self) -> None:
        self._adapters: list[tuple[str, tuple[str | None, ...]]] = []

    def add(self, host: str, *rates: str | None, device: str = "mlx5_0") -> "Topology":
        """An adapter with a port for each rate, such as "4xEDR"; None is a port with no cable."""
        self._adapters.append((f"{host} {device}", rates or ("4xQDR",)))
        return self

    def __str__(self) -> str:
        lines: list[str] = []
        used = 1
        for index, (description, rates) in enumerate(self._adapters):
            lines.append(f'Ca {len(rates)} "adapter{index}" # "{description}"')
            for port, rate in enumerate(rates, 1):
                if rate:
                    used += 1
                    lines.append(f'[{port}] "leaf"[{used}] # {rate}')
        return "\n".join(['Switch 1 "spine"', '[1] "leaf"[1] # 4xQDR', f'Switch {used} "leaf"', *lines, ""])
