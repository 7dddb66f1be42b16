# SPDX-License-Identifier: BSD-2-Clause
"""Checked traffic from one agent's endpoint to another's. Each receive is posted beforehand."""

from agent import Endpoint, Kind, Op, pattern
from cases import same

SIZES = (1, 2, 3, 4, 5, 1000, 4097, 70_001, 300_000)


def notify(sender: Endpoint, receiver: Endpoint) -> None:
    """Returns once all that the sender has posted is in place."""
    inbox = receiver.owner.memory(4)
    receiver.post(Op.RECV, inbox)
    sender.do(Op.SEND, sender.owner.memory(b"done"))
    receiver.receives(inbox, b"done")


def transfers(near: Endpoint, far: Endpoint, sizes: tuple[int, ...] = SIZES) -> None:
    """A send, a write and a read of each size, none of which touches the bytes beside it."""
    for size in sizes:
        local, remote = near.owner.memory(size), far.owner.memory(size + 2)
        middle, frame = remote.part(1, size), remote.read()

        far.post(Op.RECV, remote.part(1, size + 1))
        near.do(Op.SEND, local)
        far.receives(middle, local.read())

        local.write(pattern(size, -1))
        near.do(Op.WRITE, local, middle)
        notify(near, far)
        same(remote.read(), frame[:1] + pattern(size, -1) + frame[-1:])

        middle.write(pattern(size, -2))
        near.do(Op.READ, local, middle)
        same(local.read(), pattern(size, -2))


def atomics(near: Endpoint, far: Endpoint) -> None:
    """Each end sees the values in its own byte order. The sum carries across bytes."""
    start, addend, swapped = 0x01020304_F5F6F7F8, 0x10203040_50607080, 0xA1A2A3A4_A5A6A7A8
    old, word = near.owner.memory(8), far.owner.memory(start.to_bytes(8, far.owner.byte_order))
    total = start + addend
    near.do(Op.FETCH_ADD, old, word, addend)
    same((old.word(), word.word()), (start, total))
    near.do(Op.CMP_SWAP, old, word, start, swapped)
    same((old.word(), word.word()), (total, total))
    near.do(Op.CMP_SWAP, old, word, total, swapped)
    same((old.word(), word.word()), (total, swapped))


def immediate(near: Endpoint, far: Endpoint, flags: int = 0) -> None:
    local, remote = near.owner.memory(777), far.owner.memory(777)
    far.post(Op.RECV, far.owner.memory(4))
    near.do(Op.WRITE_IMMED, local, remote, 0x01020304_05060708, flags=flags)
    event = far.completion()
    same((event.kind, event.length, event.value), (Kind.IB_COMPLETION, 777, 0x01020304_05060708))
    same(remote.read(), local.read())


def invalidation(near: Endpoint, far: Endpoint, flags: int = 0) -> None:
    window, inbox = far.window(far.owner.memory(64)), far.owner.memory(64)
    far.post(Op.RECV, inbox)
    near.do(Op.SEND_INVALIDATE, near.owner.memory(b"invalidate"), window, flags=flags)
    same(far.receives(inbox, b"invalidate").value, window.key)


def everything(one: Endpoint, other: Endpoint) -> None:
    for near, far in (one, other), (other, one):
        transfers(near, far)
        atomics(near, far)
        immediate(near, far)
        invalidation(near, far)


def part(first: Endpoint, second: Endpoint) -> None:
    first.disconnect()
    second.expect(Kind.DISCONNECTED)
    first.expect(Kind.DISCONNECTED)
