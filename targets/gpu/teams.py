"""Threads of a workgroup that combine their values: by shuffles within a wave, and else through LDS."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Team:
    """`size` threads whose numbers are `stride` apart. Both are powers of two."""

    size: int
    stride: int
    wave_size: int

    @property
    def lane_bits(self) -> list[int]:
        """The bits in which the numbers of members in one wave differ."""
        bits = (self.stride << shift for shift in range(self.size.bit_length() - 1))
        return [bit for bit in bits if bit < self.wave_size]

    @property
    def waves(self) -> int:
        return self.size >> len(self.lane_bits)

    @property
    def wave_stride(self) -> int:
        """From a member to its like in the team's next wave."""
        return max(self.stride, self.wave_size)

    @property
    def outside_mask(self) -> int:
        """Takes a member's number to that of its like in the team's first wave."""
        return ~((self.waves - 1) * self.wave_stride)


def power_of_two_above(number: int) -> int:
    """The least that is no smaller."""
    return 1 << max(number - 1, 0).bit_length()
