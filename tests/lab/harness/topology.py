"""Writes topology files for fabrics that --hosts does not give."""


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
