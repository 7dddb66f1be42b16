# SPDX-License-Identifier: BSD-2-Clause
"""Generated qualifiers behind a firewall, and the message for a connect that fails."""

import subprocess

from agent import LOOPBACK, Agent, Endpoint, Kind, Refused
from cases import add, case, holds, main, need_tools, same
from hosts import FAR, NEAR, Host, two_hosts
from jobs import connect_ranks, rank, run, serve

PREFIX = "anydapl: test: "

def firewall(host: Host, rule: str) -> None:
    need_tools("nft")
    host.need("nft add table inet wall ; "
              "add chain inet wall input { type filter hook input priority 0 ; } ; "
              f"add rule inet wall input iifname wire0 {rule}", "the kernel has no nftables")

def sysctl(host: Host, name: str, value: str) -> None:
    subprocess.run([*host.enter, "tee", f"/proc/sys/net/ipv4/{name}"], input=value, text=True,
                   stdout=subprocess.DEVNULL, check=True)

def all_generated(dat: Agent) -> list[int]:
    qualifiers = []
    for _ in range(20):
        try:
            qualifiers.append(dat.listen())
        except Refused as refusal:
            same(refusal.args[0], "DAT_CONN_QUAL_UNAVAILABLE")
            break
    return sorted(qualifiers)

def kernel_range(provider: str) -> None:
    near, far = two_hosts()
    firewall(near, "tcp dport != 20100-20200 drop")
    sysctl(near, "ip_local_port_range", "20100 20200")
    connect_ranks(rank(far, provider), rank(near, provider))

def reserved_ports(provider: str) -> None:
    host = Host()
    sysctl(host, "ip_local_port_range", "20100 20107")
    sysctl(host, "ip_local_reserved_ports", "80,20101,20103-20105")
    dat = rank(host, provider)
    # On ofi, libfabric's endpoint has one port of the range.
    taken = [int(line.split()[3].rpartition(":")[2]) for line in host.run("ss -Hltn").splitlines()]
    same(len(taken), int(provider == "ofi"))
    same(sorted(all_generated(dat) + taken), [20100, 20102, 20106, 20107])
    same(dat.log(), f"{PREFIX}no qualifier from 20100 to 20107 is free; "
         "widen net.ipv4.ip_local_port_range\n")

def own_range(provider: str) -> None:
    host = Host()
    sysctl(host, "ip_local_reserved_ports", "5000-5002")
    same(all_generated(rank(host, provider, "ports=5000-5002")), [5000, 5001, 5002])
    same(all_generated(rank(host, provider, "ports=5000-5002", ANYDAPL_PORTS="65535-65535")),
         [65535])

for name in "tcp", "auto", "ofi":
    add(f"{name}: only the kernel's range of ports is open", kernel_range, name)
    add(f"{name}: reserved ports are not generated", reserved_ports, name)
    add(f"{name}: ports= and ANYDAPL_PORTS", own_range, name)

@case("a bad range is refused")
def bad_range() -> None:
    host = Host()
    for value in ("5000", "5000-", "-5000", "5001-5000", "1023-2000", "5000-65536", "5000-6000x",
                  "+5000-6000", "5000-4294973296"):
        text = run(host, "datinfo tcp", 1, ANYDAPL_PORTS=value)
        holds(f"ANYDAPL_PORTS takes LOW-HIGH, from 1024 to 65535, not '{value}'" in text, text)

@case("dapltest's own connections stay within the range")
def dapltest() -> None:
    near, far = two_hosts()
    firewall(near, "tcp dport != { 62000, 20100-20103 } drop")
    serve(near, "dapltest -T S -D tcp", ANYDAPL_PORTS="20100-20103")
    for option in "", "-r":
        run(far, f"dapltest -T T -D tcp -s {NEAR} -i 2 -w 6 {option} client SR 64 server SR 64")

def fails(dat: Agent, address: str, qualifier: int, kind: Kind, **options: int) -> None:
    ep = Endpoint(dat)
    ep.connect(address, qualifier, **options)
    ep.expect(kind)

def says(dat: Agent, line: str) -> None:
    same(dat.log(), f"{PREFIX}cannot connect to {line}\n")

def rejected_by_firewall(provider: str) -> None:
    near, far = two_hosts()
    firewall(near, "meta l4proto tcp reject with icmpx admin-prohibited")
    dat, qualifier = rank(far, provider), rank(near, provider).listen()
    fails(dat, NEAR, qualifier, Kind.UNREACHABLE)
    says(dat, f"{NEAR} port {qualifier}: No route to host")

def nobody_listens(provider: str) -> None:
    _, far = two_hosts()
    dat = rank(far, provider)
    fails(dat, NEAR, 100_000, Kind.NON_PEER_REJECTED)
    says(dat, f"{NEAR} port 37531 (qualifier 100000): Connection refused")

def no_route(provider: str) -> None:
    dat = rank(two_hosts()[0], provider)
    fails(dat, "198.51.100.1", 5000, Kind.UNREACHABLE)
    says(dat, "198.51.100.1 port 5000: Network is unreachable")

for name in "tcp", "auto", "ofi":
    add(f"{name}: a firewall's rejection prints the peer, the port and the cause",
        rejected_by_firewall, name)
    add(f"{name}: so does a port where nobody listens", nobody_listens, name)
    add(f"{name}: so does an address with no route", no_route, name)

@case("a firewall that drops prints one line, whichever time limit ends the connect")
def dropped() -> None:
    near, far = two_hosts()
    far.drop_input()
    dat = rank(near, "tcp", ANYDAPL_TIMEOUT="2")
    fails(dat, FAR, 5000, Kind.UNREACHABLE)
    says(dat, f"{FAR} port 5000: no answer in 2 s")
    dat = rank(near, "tcp")
    fails(dat, FAR, 5000, Kind.TIMED_OUT, timeout_us=100_000)
    says(dat, f"{FAR} port 5000: timed out")

@case("shm names the qualifier")
def shm() -> None:
    host = Host()
    dat = rank(host, "shm")
    fails(dat, LOOPBACK, 100_000, Kind.NON_PEER_REJECTED)
    says(dat, f"{LOOPBACK} qualifier 100000: nobody listens")
    dat = rank(host, "shm")
    fails(dat, FAR, 5000, Kind.UNREACHABLE)
    says(dat, f"{FAR} qualifier 5000: shm reaches only this host; use auto or tcp")

@case("the other program's rejection prints nothing")
def rejection() -> None:
    near, far = two_hosts()
    server, ep = rank(near, "tcp"), Endpoint(rank(far, "tcp"))
    ep.connect(NEAR, server.listen())
    server.reject(server.request())
    ep.expect(Kind.PEER_REJECTED)
    same(ep.owner.log(), "")

@case("a line is printed once, and ten different ones at most; a trace has them all")
def rate_limit() -> None:
    host, ports = Host(), [port for port in range(5000, 5020) for _ in range(2)]
    plain, traced = rank(host, "tcp"), rank(host, "tcp", DAPL_DBG_TYPE="0xb")
    for port in ports:
        fails(plain, FAR, port, Kind.UNREACHABLE)
        fails(traced, FAR, port, Kind.UNREACHABLE)
    same(plain.log().replace(PREFIX, "").splitlines(),
         [f"cannot connect to {FAR} port {port}: Network is unreachable"
          for port in range(5000, 5010)] +
         ["more such messages are suppressed for up to 60 s; DAPL_DBG_TYPE=0xb shows all"])
    same(traced.log().count("cannot connect to"), len(ports))

main()
