# SPDX-License-Identifier: BSD-2-Clause
"""The key: when and where it is made, which files are refused, and the jobs that need none."""

import hashlib
import json
import os
import re
import socket
import stat
import subprocess
from pathlib import Path
from typing import Any, Callable

import exchange
from agent import LOOPBACK, Endpoint, Kind, join
from cases import MAX_WAIT, Skip, add, case, cleanup, holds, main, same
from users import (FINGERPRINT, KEY, OTHER_UID, Port, User, resolve, says_once, send_both_ways,
                   write_key)


def datinfo(user: User, provider: str = "tcp", parameters: str = "", *options: str) -> str:
    """The entry leaves `security` to its default."""
    conf = User().home / "dat.conf"
    conf.write_text(f'test u2.0 nonthreadsafe default libdapl{provider}.so.2 test.2.0 '
                    f'"{LOOPBACK} {parameters}" ""\n')
    return subprocess.run(
        user.command(f"DAT_OVERRIDE={conf}", f"{os.environ['top_builddir']}/.libs/datinfo",
                     *options, "test"),
        capture_output=True, text=True, timeout=MAX_WAIT, check=False).stdout


def entry(user: User, provider: str = "tcp", parameters: str = "") -> Any:
    return json.loads(datinfo(user, provider, parameters, "--json"))["entries"][0]


def security(user: User, provider: str = "tcp", parameters: str = "") -> Any:
    shown = entry(user, provider, parameters)["adapter"]["security"]
    return {name: value for name, value in shown.items() if value is not None}


def is_sound(key: Path) -> None:
    same(stat.S_IMODE(key.stat().st_mode), 0o600)
    holds(re.fullmatch("[0-9a-f]{64}\n", key.read_text()), f"{key} is not 64 digits")


def is_made(user: User, key: Path, parameters: str = "") -> None:
    cleanup.callback(os.umask, os.umask(0))
    client, server = (Endpoint(user.agent("tcp", f"security=tls {parameters}")) for _ in range(2))
    port = server.owner.listen()
    Port(server.owner)
    with socket.socket() as nobody:
        nobody.bind((LOOPBACK, 0))
        lost = Endpoint(client.owner)
        lost.connect(LOOPBACK, nobody.getsockname()[1])
        lost.expect(Kind.NON_PEER_REJECTED)
    same(security(user, "tcp", parameters), {"mode": "tls", "key": str(key)})
    same(list(user.home.iterdir()), [])

    join(client, server, port)
    same(user.files(), [key])
    is_sound(key)
    for directory in key.relative_to(user.home).parents:
        same(stat.S_IMODE((user.home / directory).stat().st_mode), 0o700)
    same(security(user, "tcp", parameters)["fingerprint"],
         hashlib.sha256(bytes.fromhex(key.read_text())).hexdigest()[:16])


@case("the key is made under ~/.config, on first need and not before")
def in_home() -> None:
    user = User()
    user.variables["XDG_CONFIG_HOME"] = "relative/and/so/ignored"
    is_made(user, user.key)


@case("the key is made under XDG_CONFIG_HOME")
def in_config_home() -> None:
    user = User()
    user.variables["XDG_CONFIG_HOME"] = f"{user.home}/settings"
    is_made(user, user.home / "settings/anydapl/key")


@case("the key is made where key=FILE says")
def in_file() -> None:
    user = User()
    user.variables["XDG_CONFIG_HOME"] = f"{user.home}/settings"
    is_made(user, user.home / "secret", f"key={user.home}/secret")


@case("key=FILE takes no relative path")
def relative() -> None:
    text = datinfo(User(), "tcp", "key=secret")
    holds("takes an absolute path" in text, text)


@case("many processes that make the key at once all use one, and leave no draft")
def race() -> None:
    user = User()
    server = user.agent()
    port = server.listen()
    clients = [Endpoint(user.agent()) for _ in range(16)]
    # No reply is awaited until all have been told.
    data = LOOPBACK.encode() + b"\0"
    for ep in clients:
        assert ep.owner.process.stdin
        os.write(ep.owner.process.stdin.fileno(),
                 f"connect {len(data)} {ep.handle} {port} {int(MAX_WAIT * 1e6)}\n".encode() + data)
    for _ in clients:
        Endpoint(server).accept(server.request())
    for ep in clients:
        assert ep.owner.process.stdout
        same(ep.owner.process.stdout.readline().split()[0], b"DAT_SUCCESS")
        ep.expect(Kind.ESTABLISHED)
    same(user.files(), [user.key])
    is_sound(user.key)


@case("each new key is another")
def random() -> None:
    users = User(), User()
    for user in users:
        join(Endpoint(user.agent()), Endpoint(user.agent()))
    holds(users[0].key.read_text() != users[1].key.read_text(), "two users have one key")


def give_away(key: Path) -> None:
    try:
        os.chown(key, OTHER_UID, OTHER_UID)
    except OSError:
        raise Skip("only root can give a file away") from None


def replace_with(make: Callable[[Path], object]) -> Callable[[Path], object]:
    return lambda key: (key.unlink(), make(key))


def holding(content: str) -> Callable[[Path], object]:
    return lambda key: key.write_text(content)


def refused(corrupt: Callable[[Path], object], *phrases: str) -> None:
    """tcp does not open. auto does, and refuses at the first need. Neither touches the file."""
    user, other = User(KEY), User(KEY)
    corrupt(user.key)
    before = user.key.stat()
    phrases = (str(user.key), *phrases)
    for provider in "tcp", "auto":
        text = datinfo(user, provider)
        holds(all(phrase in text for phrase in phrases) and "fingerprint" not in text, text)
    holds(not entry(user).get("adapter"), "tcp opens")

    corrupted, sound = user.agent("auto"), other.agent()
    for client, server in (corrupted, sound), (sound, corrupted):
        ep = Endpoint(client)
        ep.connect(LOOPBACK, server.listen())
        ep.expect(Kind.NON_PEER_REJECTED)
        server.expect_nothing(server.requests, 0)
    same([all(phrase in line for phrase in phrases) for line in corrupted.log().splitlines()],
         [True, True])
    says_once(sound, "the peer cannot use its key", "datinfo")
    after = user.key.stat()
    same((after.st_ino, after.st_ctime_ns), (before.st_ino, before.st_ctime_ns))


DAMAGED = "is damaged", "copy it from another host, or remove it"
IRREGULAR = "not a regular file", "remove it", "key=FILE"
for name, how, says in (
        ("its group can read", lambda key: key.chmod(0o640), ("chmod 600",)),
        ("others can read", lambda key: key.chmod(0o604), ("chmod 600",)),
        ("others can write", lambda key: key.chmod(0o602), ("chmod 600",)),
        ("is another user's", give_away, (f"user {OTHER_UID}", "a copy of your own")),
        ("is empty", holding(""), DAMAGED),
        ("lacks a digit", holding(KEY[1:] + "\n"), DAMAGED),
        ("has a digit too many", holding(KEY + "0\n"), DAMAGED),
        ("has a wrong character", holding(KEY[:30] + "g" + KEY[31:]), DAMAGED),
        ("has a NUL at its end", holding(KEY + "\0"), DAMAGED),
        ("has a second line", holding(f"{KEY}\n{KEY}\n"), DAMAGED),
        ("is huge", holding(KEY + "\n" * (1 << 20)), DAMAGED),
        ("is a directory", replace_with(lambda key: key.mkdir(0o700)), IRREGULAR),
        ("is a FIFO", replace_with(lambda key: os.mkfifo(key, 0o600)), IRREGULAR)):
    add(f"a key that {name} is refused, with the remedy", refused, how, *says)


@case("what an editor may do to the file leaves the key the same")
def edited() -> None:
    user = User()
    for text in f"{KEY}\r\n", f"\ufeff{KEY}\n", f"{KEY.upper()}\n", f" {KEY}\t\n\n", KEY:
        write_key(user.key, text.encode())
        same(security(user)["fingerprint"], FINGERPRINT)
    user.key.chmod(0o400)
    join(Endpoint(user.agent()), Endpoint(User(KEY).agent()))


def shown(provider: str) -> None:
    user = User()
    text = datinfo(user, provider)
    holds(f"{user.key}, to be made when first needed" in text, text)
    write_key(user.key, b"000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f\n")
    same(security(user, provider),
         {"mode": "tls", "key": str(user.key), "fingerprint": "630dcd2966c43366"})
    text = datinfo(user, provider)
    holds("security tls" in text and f"{user.key}, fingerprint 630dcd2966c43366" in text, text)
    holds(KEY not in text + datinfo(user, provider, "", "--json"), "the key itself is shown")
    same(security(user, provider, "security=none"), {"mode": "none"})
    text = datinfo(user, provider, "security=none")
    holds("security none" in text and str(user.key) not in text, text)


for name in "tcp", "auto":
    add(f"{name}: datinfo shows TLS as the default, and a known key's fingerprint", shown, name)


def one_host(home: str = "", key: str = "") -> None:
    user = User(key)
    if home:
        user.variables["HOME"] = home.format(user.home)
    before = list(user.home.rglob("*"))
    client, server = user.agent("auto"), user.agent("auto")
    ends = Endpoint(client), Endpoint(server)
    join(*ends)
    exchange.transfers(*ends, (1000,))
    ports = Port(client), Port(server)
    send_both_ways(*ports, resolve(*ports))
    same((list(user.home.rglob("*")), client.log(), server.log()), (before, "", ""))


add("auto: a job on one host makes no key", one_host)
add("auto: a job on one host needs no home", one_host, "{}/missing")
add("auto: a job on one host needs no writable home", one_host, "/proc")
add("auto: a job on one host ignores a damaged key", one_host, "", "damaged")


@case("tcp: with no home to make the key in, a connect fails with the remedy")
def no_home() -> None:
    user, server = User(), User(KEY).agent()
    user.variables["HOME"] = f"{user.home}/missing"
    client = Endpoint(user.agent())
    client.connect(LOOPBACK, server.listen())
    client.expect(Kind.NON_PEER_REJECTED)
    says_once(client.owner, f"cannot make the key {user.home}/missing/", "key=FILE")
    same(list(user.home.iterdir()), [])


@case("the datagram endpoints of auto and shm reach each other")
def beside_shm() -> None:
    user = User()
    ports = Port(user.agent("auto")), Port(user.agent("shm", ""))
    for client, server in ports, ports[::-1]:
        send_both_ways(client, server, resolve(client, server))
    same(user.files(), [])


@case("one datagram endpoint of auto serves a peer on shm and one on UDP at once")
def both_paths() -> None:
    user = User(KEY)
    hub = Port(user.agent("auto"))
    spokes = Port(User().agent("shm", "")), Port(user.agent("tcp"))
    links = [(spoke, hub, resolve(spoke, hub)) for spoke in spokes]
    links += [(hub, spoke, resolve(hub, spoke)) for spoke in spokes]
    for link in links * 2:
        send_both_ways(*link)


main()
