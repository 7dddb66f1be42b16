# SPDX-License-Identifier: BSD-2-Clause
"""The adapter's address on each kind of network, and how the environment overrides it."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from agent import LOOPBACK, Agent, Endpoint, join
from cases import Skip, add, case, cleanup, holds, main, need_tools, same
from hosts import FAR, NEAR, Host, two_hosts
from jobs import BUILD, await_link, connect_ranks, link, rank, run, serve

NEAR6, FAR6 = "2001:db8::1", "2001:db8::2"
NEAR_IB, FAR_IB = "198.51.100.1", "198.51.100.2"


def reached_at(address: str, provider: str, near: Host, far: Host) -> None:
    server = rank(near, provider)
    same(server.address, address)
    connect_ranks(rank(far, provider), server)
    same(server.log(), "")


def two_networks() -> tuple[Host, Host]:
    """The default route is on wire0, and the cluster's own network is ib0."""
    near, far = two_hosts()
    near.run(f"ip route add default via {FAR}")
    far.run(f"ip route add default via {NEAR}")
    link(near, f"{NEAR_IB}/24", far, f"{FAR_IB}/24", "ib0")
    return near, far


def no_default_route(provider: str) -> None:
    reached_at(NEAR, provider, *two_hosts())


def same_qualifier(provider: str) -> None:
    near, far = two_hosts()
    server, decoy = rank(near, provider), rank(far, provider)
    decoy.listen(5000)
    join(Endpoint(rank(far, provider)), Endpoint(server), server.listen(5000))
    decoy.expect_nothing(decoy.requests)


def ipv6_only(provider: str, has_route: bool) -> None:
    near, far = Host(), Host()
    if has_route:
        link(near, "2001:db8:1::1/64", Host(), name="other0")
    link(near, f"{NEAR6}/64", far, f"{FAR6}/64")
    if has_route:
        near.run(f"ip -6 route add default via {FAR6}")
    reached_at(NEAR6, provider, near, far)


def second_subnet(provider: str) -> None:
    near, far = Host(), Host()
    link(near, f"{NEAR_IB}/24 {NEAR}/24", far, f"{FAR}/24")
    near.run(f"ip route add default via {FAR}")
    reached_at(NEAR, provider, near, far)


def route_source(provider: str) -> None:
    near, far = Host(), Host()
    link(near, f"{NEAR}/24 192.0.2.7/24", far, f"{FAR}/24")
    near.run(f"ip route add default via {FAR} src 192.0.2.7")
    reached_at("192.0.2.7", provider, near, far)


def order(provider: str) -> None:
    """Networks are added from worst to best, so the newest must always be chosen."""
    near, far = Host(), Host()

    def bridge(name: str, address: str) -> None:
        near.need(f"ip link add {name} type bridge", "the kernel has no bridges")
        link(near, "", far, name=f"to-{name}")
        near.run(f"ip link set to-{name} master {name}")
        near.run(f"ip address add {address}/24 dev {name}")
        near.run(f"ip link set {name} up")
        await_link(near, name)

    def chosen(address: str) -> None:
        same(rank(near, provider).address, address)

    link(near, "169.254.0.1/16 fe80::1/64", far, name="local0")
    near.run("ip link add unplugged0 type veth peer name down0")
    near.run("ip address add 10.0.1.1/24 dev unplugged0")
    near.run("ip address add 10.0.2.1/24 dev down0")
    near.run("ip link set unplugged0 up")
    chosen(LOOPBACK)
    bridge("docker0", "172.17.0.1")
    chosen("172.17.0.1")
    bridge("br0", "10.0.3.1")
    chosen("10.0.3.1")
    link(near, f"{NEAR6}/64", far, name="six0")
    chosen(NEAR6)
    link(near, f"{NEAR}/24", far)
    chosen(NEAR)
    near.run("ip route add default via 10.0.3.2")
    chosen("10.0.3.1")


def link_local_route(provider: str) -> None:
    near, far = Host(), Host()
    link(near, "169.254.0.1/16", Host(), name="local0")
    link(near, f"{NEAR}/24", far, f"{FAR}/24")
    near.run("ip route add default dev local0")
    reached_at(NEAR, provider, near, far)


def host_name(provider: str) -> None:
    need_tools("mount")
    near, far = two_hosts()
    hosts = cleanup.enter_context(tempfile.NamedTemporaryFile("w"))
    print(f"127.0.1.1 node1\n{NEAR} node1", file=hosts, flush=True)
    wrapper = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', hosts.name]
    server = rank(near, provider, "node1", wrapper, RESOLV_MULTI="on")
    same(server.address, NEAR)
    connect_ranks(rank(far, provider), server)


def steered(provider: str) -> None:
    near, far = two_networks()
    for variables, address in (
            ({"ANYDAPL_INTERFACE": "", "DAPL_SCM_NETDEV": ""}, LOOPBACK),
            ({"DAPL_SCM_NETDEV": "ib0"}, NEAR_IB),
            ({"ANYDAPL_INTERFACE": NEAR, "DAPL_SCM_NETDEV": "ib0"}, NEAR)):
        same(rank(near, provider, "lo", **variables).address, address)
    near.drop_input()
    connect_ranks(*(rank(host, provider, ANYDAPL_INTERFACE="ib0") for host in (far, near)))


for name in "tcp", "auto", "ofi":
    add(f"{name}: a cluster network with no default route", no_default_route, name)
    add(f"{name}: the same, and both hosts listen on one qualifier", same_qualifier, name)
    add(f"{name}: IPv6 only", ipv6_only, name, True)
    add(f"{name}: IPv6 only, with no default route", ipv6_only, name, False)
    add(f"{name}: the default route belongs to the second subnet", second_subnet, name)
    add(f"{name}: the default route names its source", route_source, name)
    add(f"{name}: the default route has a link-local source", link_local_route, name)
    add(f"{name}: loopback, guests, bridges, IPv6, IPv4 and the default route", order, name)
    add(f"{name}: a host name that also maps to loopback", host_name, name)
    add(f"{name}: the environment comes before the entry", steered, name)


@case("an interface with only link-local addresses has none")
def link_local() -> None:
    near = Host()
    link(near, "fe80::1/64 169.254.0.1/16", Host())
    report = json.loads(run(near, "datinfo --json tcp auto", 1, ANYDAPL_INTERFACE="wire0"))
    same([(entry["status"], entry["reason"]) for entry in report["entries"]], 2 * [(
        "no device",
        "ANYDAPL_INTERFACE: interface 'wire0' has no address, or only link-local ones")])
    same(report["environment"], {"ANYDAPL_INTERFACE": "wire0"})


@case("DAT_FALLBACK keeps the entry's interface, while the default route is firewalled")
def fallback() -> None:
    near, far = two_networks()
    near.drop_input()
    for parameters in "ib0 0", f"{NEAR_IB} 0":
        server = rank(near, "verbs", parameters, DAT_FALLBACK="auto")
        same(server.address, NEAR_IB)
        connect_ranks(rank(far, "verbs", "ib0 0", DAT_FALLBACK="auto"), server)


@case("DAT_FALLBACK keeps no interface that is missing or down, or that the job overrides")
def fallback_elsewhere() -> None:
    near, _ = two_networks()
    same(rank(near, "verbs", "ib0 0", DAT_FALLBACK="auto", ANYDAPL_INTERFACE="lo").address,
         LOOPBACK)
    near.run("ip link set ib0 down")
    for parameters in "ib0 0", "ib1 0", "mlx5_0 1", f"{FAR_IB} 0", "":
        same(rank(near, "verbs", parameters, DAT_FALLBACK="auto").address, NEAR)


@case("DAPL_SCM_NETDEV is only for providers that use any IP interface")
def not_for_shm() -> None:
    near, _ = two_hosts()
    same(rank(near, "shm", DAPL_SCM_NETDEV="wire0").address, LOOPBACK)
    same(rank(near, "shm", ANYDAPL_INTERFACE="wire0").address, NEAR)


@case("every parameter has a variable")
def every_parameter() -> None:
    host = Host()
    for entry in json.loads(run(host, "datinfo --json shm tcp auto"))["entries"]:
        holds(entry["accepted_parameters"], "no parameter is listed")
        for parameter in entry["accepted_parameters"]:
            variable = f"ANYDAPL_{parameter['key'].upper()}"
            if parameter["choices"]:
                text = run(host, f"datinfo {entry['name']}", 1, **{variable: "wrong"})
                holds(f"{variable} takes {parameter['choices']}, not 'wrong'" in text, text)
    text = run(host, "datinfo tcp", 1, ANYDAPL_TIMEOUT="soon")
    holds("not 'soon'" in text and "'timeout' is set by ANYDAPL_TIMEOUT" in text, text)
    entry, = json.loads(run(host, "datinfo --json tcp", ANYDAPL_IMMED="emulated"))["entries"]
    same(entry["adapter"]["immediate_data"]["mode"], "emulated")


@case("a setgid program ignores the variables")
def setgid() -> None:
    near, _ = two_hosts()
    program = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "agent")
    shutil.copy(BUILD / "test/tcp/agent-rpath", program)

    def start() -> Agent:
        env = ["env", "ANYDAPL_INTERFACE=wire0", "ANYDAPL_PORTS=2000-2000"]
        return Agent(command=[*near.enter, *env, "sh", "-c", 'exec "$0" shm', str(program)])

    plain = start()
    same((plain.address, plain.listen()), (NEAR, 2000))
    try:
        os.chown(program, -1, 65534)
    except OSError:
        raise Skip("not root") from None
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        raise Skip("setgid has no effect here")
    program.chmod(0o2755)
    secure = start()
    same(secure.address, LOOPBACK)
    holds(secure.listen() >= 32768, "the qualifier is not in the kernel's range")


@case("datinfo says when an address is reachable from this host only")
def host_only() -> None:
    def listed() -> list[str]:
        entries = json.loads(run(near, "datinfo --json shm tcp auto"))["entries"]
        return sorted(entry["name"] for entry in entries if entry["adapter"]["host_only"])

    near, note = Host(), "127.0.0.1 is reachable from this host only"
    same(listed(), ["auto", "shm", "tcp"])
    holds(note in run(near, "datinfo auto"), "there is no note")
    link(near, f"{NEAR}/24", Host())
    same(listed(), ["shm"])
    holds("this host only" not in run(near, "datinfo auto"), "there is a note")


def either_family(server: str, client: str, target: str, prefix: int) -> None:
    near, far = Host(), Host()
    link(near, f"{target}/{prefix}", far, f"{FAR}/24 {FAR6}/64")
    serve(near, server)
    run(far, client.format(target), ANYDAPL_INTERFACE=FAR6 if target == NEAR else FAR)


for tool in (("dapltest -T S -D auto", "dapltest -T T -D auto -s {} -i 5 client SR 8 server SR 8"),
             ("datperf --server auto", "datperf -o send -s 8 -n 10 auto {}")):
    name = tool[0].split()[0]
    add(f"{name}: an IPv4 client reaches an IPv6 server", either_family, *tool, NEAR6, 64)
    add(f"{name}: an IPv6 client reaches an IPv4 server", either_family, *tool, NEAR, 24)

main()
