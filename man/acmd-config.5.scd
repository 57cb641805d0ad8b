acmd-config(5)

# NAME

acmd-config - the option, address, hosts and route files of acmd

# SYNOPSIS

_/etc/rdma/ibacm\_opts.cfg_++
_/etc/rdma/ibacm\_addr.cfg_++
_/etc/rdma/ibacm\_hosts.data_++
_/etc/rdma/ibacm\_route.data_

# DESCRIPTION

*acmd*(8) needs no file, and reads those of ibacm where they exist. Where the
option or address file is missing, it looks for _acm\_opts.cfg_ or
_acm\_addr.cfg_ in the same directory. A file that is named with *-O* or *-A*
must exist.

Words are separated by blanks or tabs, and *#* starts a comment, except in the
middle of a path. There are no quotes, variables or *=*. Letter case matters
only in paths and in the names of users and groups.

An unknown option, or a bad line in any other file, gives a warning and is
skipped. A bad option value stops start-up; on a reload, it leaves the running
configuration in place. *acmd --check* checks the files, *acmctl reload* reads
them again, and *acmctl config* shows the values in force.

# OPTIONS

Each line of the option file is a name and a value. Of two lines for one option,
the later counts. Options that take *yes* or *no* also take *true*, *false*,
*on*, *off* or a number. The defaults are in parentheses.

; Made from src/config/option_table.cpp.

## The daemon

*log\_file* (unset: the journal under systemd, else /var/log/ibacm.log)
	Where the log goes. A reload opens the file anew. Leave it unset under systemd, unless your tools read that file.

	Takes *stdout*, *stderr* or a path with no blanks.

*log\_level* (*0*)
	*0* logs errors and changes of state, *1* adds detail on requests, and *2* adds what only debugging needs. A higher number counts as *2*. Raise it while you look into a failure.

	Takes *0*, *1* or *2*.

*lock\_file* (unset: ibacm.pid in the run directory)
	The file that holds the process ID, and whose lock keeps a second daemon from starting. Change it only where scripts look for that ID elsewhere.

	Takes a path with no blanks. A change needs a restart.

*umad\_debug\_level* (*0*)
	Above zero, libibumad traces its calls on standard error. Raise it only to look into trouble with the SA.

	Takes a whole number from 0 to 255.

*metrics\_listen* (*off*)
	Serves Prometheus metrics over HTTP. A port alone listens on 127.0.0.1. Whoever can connect can read them. Set it where Prometheus scrapes your nodes.

	Takes *off*, *PORT*, *IPV4:PORT* or *[IPV6]:PORT*. ibacm ignores it. A change needs a restart.

## Clients

*librdmacm* (*auto*)
	How programs that use librdmacm reach the cache. With *kernel* they find no socket and ask the kernel, which asks the daemon with the whole question, and the SA if that fails. With *socket* they ask the daemon first, which also resolves IP addresses that IPoIB does not know. *auto* is *kernel*, unless the kernel cannot ask the daemon, as in a container; the address or hosts file has IP addresses that IPoIB does not serve; or *server\_mode* is *loop* or *open*. Set *socket* for a program that needs a route or an AF\_IB address from rdma\_getaddrinfo().

	Takes *auto*, *kernel* or *socket*. ibacm ignores it.

*server\_mode* (unset: as unix, unless server\_port is set)
	The unix socket is always served. *loop* adds TCP on loopback, and *open* adds TCP on all addresses, for anyone who can reach them. With either, librdmacm uses TCP too, on a loopback port of its own. Change it only for a client that can speak nothing but TCP.

	Takes *unix*, *loop* or *open*. A change needs a restart.

*server\_port* (unset: 6125)
	The TCP port. Setting it with no *server\_mode* also serves TCP on loopback, but librdmacm is not told the port and keeps to the unix socket. Change it where another program has that port.

	Takes a whole number from 1 to 65535. A change needs a restart.

*acme\_plus\_kernel\_only* (*no*)
	*yes* means *librdmacm kernel*, whatever that option says. *no* leaves the choice to it. Set it in a file that ibacm must read too.

	Takes *yes* or *no*.

## Addresses

*addr\_prot* (*acm*)
	How a name or an IP address becomes a GID. *acm* asks the other hosts' daemons by multicast, as ARP does. There is nothing else to choose.

	Takes *acm*.

*addr\_fallback* (*neigh*)
	Who is asked for an address besides the other hosts' daemons. *neigh* is the kernel's IPoIB neighbour table, the first source for IP addresses on the same link. *sa* looks for a host name that no daemon answers for in the node descriptions that the SA holds. Those can be stale, and root on any host can set its own. Add *sa* where hosts without a daemon must be found by name.

	Takes *none*, *neigh*, *sa* or *neigh sa*. ibacm ignores it.

*addr\_timeout* (*1440*)
	How long a learnt address is trusted, where that is shorter than *route\_refresh*. Lower it only if addresses move more often than paths change.

	Takes minutes, such as *10* or *0.5*, or *-1* for never.

*addr\_preload* (*none*)
	*acm\_hosts* reads addresses and their GIDs from *addr\_data\_file*. Set it for addresses that no daemon and no IPoIB interface answers for, such as those behind a router.

	Takes *none* or *acm\_hosts*.

*addr\_data\_file* (*/etc/rdma/ibacm\_hosts.data*)
	The hosts file for *addr\_preload*.

	Takes a path with no blanks.

*support\_ips\_in\_addr\_cfg* (*1*)
	*0* skips the IP addresses in the address file, which is ibacm's default. Those of IPoIB interfaces are served either way. Set *0* if an old file lists addresses that the host no longer has.

	Takes *1* or *0*.

## Paths

*route\_prot* (*sa*)
	Where a path comes from. *sa* asks the SA. *acm* builds it from the peer's reply and the best multicast group that both hosts have joined, and so has that group's rate, MTU and SL. Choose *acm* only to spare the SA on a fabric with one SL and no QoS.

	Takes *sa* or *acm*.

*loopback\_prot* (*local*)
	Where a path to this host's own port comes from. *local* builds it from the port's attributes, except under QoS, for a limited member and on a port that needs a global route header. *none* always asks the SA: choose it if your SA gives such paths in a way of its own.

	Takes *none* or *local*.

*route\_timeout* (*-1*)
	How long a path is trusted, where that is shorter than *route\_refresh*. Set it only if paths change more often than addresses move.

	Takes minutes, such as *10* or *0.5*, or *-1* for never.

*route\_refresh* (*1*)
	The lease: how long a path, a learnt address or the SA's word on QoS is trusted. Past that, it is confirmed before use. One that is used in the last quarter of that time is renewed in the background, and what nobody uses costs nothing. Lower it where a change that gives no sign must show sooner. Raise it to spare the SA on a fabric that seldom changes.

	Takes minutes above zero, such as *10* or *0.5*, or *-1* for never. ibacm ignores it.

*route\_preload* (*none*)
	*opensm\_full\_v1* reads each port's paths from *route\_data\_file*. They are served while one of them, checked once a lease, agrees with the SA. Set it to spare the SA where you already make such a file; *fabric\_map* keeps itself true.

	Takes *none* or *opensm\_full\_v1*.

*route\_data\_file* (*/etc/rdma/ibacm\_route.data*)
	The route file for *route\_preload*.

	Takes a path with no blanks.

*table\_fetch* (*yes*)
	Whether a burst of questions, as at the start of a job, becomes one request for all of the port's paths once that costs the SA less. Turn it off for an SA that drops such requests or suffers from them.

	Takes *yes* or *no*. ibacm ignores it.

*observe\_only* (*no*)
	Whether every path comes from an SA query of its own, as with no daemon, while acmd counts what its cache would have saved, and where it would have differed. Set it before you trust acmd on a new cluster, or when you suspect it.

	Takes *yes* or *no*. ibacm ignores it.

*audit\_interval* (*10*)
	At most this often, and never twice in 30 seconds, one cache hit is compared with the SA's answer. A mismatch corrects the cache, and is logged and counted. Lower it while you are gaining trust.

	Takes minutes above zero, such as *10* or *0.5*, or *-1* for never. ibacm ignores it.

*sa\_traps* (*no*)
	Subscribes to the SA's reports of ports that come and go, so that the path to a host that left goes at once and not at the end of its lease. For small fabrics only: the SA sends each event to each subscriber, and a few hundred subscribers can overwhelm OpenSM.

	Takes *yes* or *no*. ibacm ignores it.

## The fabric map

*fabric\_map* (unset: *auto*)
	Where to get the map that *acmd-map* publishes, whose paths cost the SA nothing. *auto* finds a publisher on the SM's host, and changes nothing where there is none. Where the SM runs in a switch, name the publisher's port by its GUID. Several GUIDs or locations are tried in turn. Only root may be able to write to a folder.

	Takes *auto*; *none*; up to 8 GUIDs of ports, after *0x*; or up to 8 folders, by their full paths, and *https://* or *http://* URLs. Several lines add up. ibacm ignores it.

*fabric\_map\_ca* (unset: the system's authorities)
	A PEM file with the only certificates that may vouch for the map's servers. It is read for each new connection. Set it where those have your own authority's certificates.

	Takes a path with no blanks. ibacm ignores it.

*fabric\_map\_http* (*no*)
	Allows *http://* in *fabric\_map*. Whoever can then pose as the server can redirect this host's traffic. Set it only on a network that users cannot reach.

	Takes *yes* or *no*. ibacm ignores it.

## ARP and neighbour discovery

*raise\_neighbour\_limits* (*yes*)
	Raises the limits of the kernel's neighbour table, which holds 1,024 peers by default, to fit the host's IPoIB subnets. It never lowers them. Turn it off where only your own tools may change the kernel's settings.

	Takes *yes* or *no*. ibacm ignores it.

*arp\_steering* (*no*)
	Sends the kernel's first ARP request or neighbour solicitation only to the port that probably has the address, and to all after 200 ms of silence. It has not run on a real adapter yet. Set it on all hosts where large jobs start with a storm of broadcasts.

	Takes *yes* or *no*. ibacm ignores it.

## Quality of service

*qos\_service\_ids* (unset: under QoS, each service ID has its own path)
	The service IDs that the SM's QoS policy tells apart. All others share one cached path for each destination, and with *none* all do. An ID that the policy names and this list lacks can get the wrong SL. It has no effect where the SA has QoS off. Set it where jobs use many port numbers under QoS, and you have no fabric map.

	Takes service IDs and ranges *FIRST-LAST*, in decimal or with *0x*, or *none*. Several lines add up. ibacm ignores it.

*qos\_unhinted* (*decline*)
	What to do under QoS with a request from librdmacm that names no service ID or traffic class. *decline* makes it ask through the kernel, which names both. *answer* saves that step, and gives the SL of traffic that no rule matches. Choose it only where the kernel cannot ask the daemon and no rule matters to those programs.

	Takes *decline* or *answer*. ibacm ignores it.

## Requests to peers and the SA

*timeout* (*2000*)
	How long each try waits for a peer, on top of the subnet's own time-out. A request to the SA has that time for each of its tries, but is sent again sooner. Raise it for an SA that takes seconds to answer.

	Takes milliseconds, from 1 to 3600000.

*retries* (*2*)
	How many more tries an unanswered request gets. Lower it to have a name that nobody has fail sooner.

	Takes a whole number from 0 to 1000.

*resolve\_depth* (*1*)
	How many address requests an endpoint has open at once; others wait. One that is unanswered for 100 ms, or 10 ms while other hosts ask for little, stops counting, so dead names do not hold up live ones. Raise it where one host looks up thousands of names that it has not overheard.

	Takes a whole number from 1 to 65536.

*sa\_depth* (unset: adapts to the SA)
	A hard limit on the requests that a port has open at the SA. Leave it unset: the number then grows while the SA keeps up, and shrinks when it is silent or busy. It is never more than 12. *1*, which ibacm's packaged file has, counts as unset: write *1!* for one request at a time.

	Takes a whole number from 1 to 65536, or *1!*.

*send\_depth* (*1*)
	How many messages to peers an endpoint has with the adapter at once; others wait. The default suits any adapter.

	Takes a whole number from 1 to 65536.

*recv\_depth* (*1024*)
	How many buffers an endpoint keeps ready for messages from peers. A longer burst can lose some. Raise it if thousands of hosts start a job together and names take seconds.

	Takes a whole number from 1 to 65536.

*min\_mtu* (*2048*)
	The MTU of the multicast group in which hosts ask for addresses. Every port must reach it. Hosts find each other only where they agree on it. Lower it, on all hosts, if some port has a smaller MTU.

	Takes *256*, *512*, *1024*, *2048* or *4096*.

*min\_rate* (*10*)
	The rate of the multicast group in which hosts ask for addresses. Every port must reach it. Hosts find each other only where they agree on it. *2* means 2.5. ibacm reads 28, 50, and 400 and above as 10, so those give a warning. Lower it, on all hosts, if some link is slower.

	Takes Gb/s, one of 2.5, 5, 10, 14, 20, 25, 28, 30, 40, 50, 56, 60, 80, 100, 112, 120, 168, 200, 300, 400, 600, 800, 1200.

## Shared multicast membership

*mcast\_access\_group* (unset: only root and the daemon's own user)
	The unix group whose members may join multicast groups through the daemon. Set it where jobs use *acmctl mcast join* or libacmd's memberships.

	Takes a group's name or number. ibacm ignores it.

*mcast\_user\_pkeys* (unset: no user is confined)
	Confines a user to the multicast groups of these partitions. It grants no access by itself. Set it where tenants share a host.

	Takes a user's name or number, and then P\_Keys in hexadecimal. Several lines add up. ibacm ignores it.

## Plug-ins

*provider* (unset: built in)
	acmd loads no plug-ins, and does the work of ibacm's built-in *ibacmp* on every subnet. A line that names another provider gives a warning.

	Takes a name, and then *default* or a subnet prefix. Several lines add up.

*provider\_lib\_path* (unset: not used)
	Where ibacm looks for plug-ins. It has no effect on acmd.

	Takes a path with no blanks.

; End of the options.
# ADDRESS FILE

Each line gives this host one address on one port and partition:

```
node12        mlx5_0  1  default
node12-store  mlx5_0  1  0x8001
10.1.0.12     mlx5_1  1  default
```

The fields are a host name of up to 63 characters or an IP address, the adapter,
its port counted from 1, and the P\_Key in hexadecimal. *default* is the first
entry of the port's P\_Key table. The addresses of IPoIB interfaces need no line.

With no address file, each InfiniBand port is _HOST_-_N_, where _HOST_ is the
host name up to its first dot and _N_ counts all ports from 1, in the order of
their adapters' names. *localhost* is never served. The first active
InfiniBand port is also _HOST_. *ib\_acme -A* writes these names to a file.

# HOSTS FILE

With *addr\_preload acm\_hosts*, each line gives the GID of a name or an IP
address. Of two lines for one address, the later counts. What a peer or the
kernel says after the file's date overrules a line.

```
node13     fe80::2:c903:0:1301
10.1.0.13  fe80::2:c903:0:1301
```

# ROUTE FILE

With *route\_preload opensm\_full\_v1*, the file has a header for each port, and
then the SL and the MTU and rate codes toward each destination LID.

```
Channel Adapter 0x0002c90300001201, base LID 12, "node12 HCA-1", port 1
0x000D : 0  : 4   : 16
0x000E : UNREACHABLE
Channel Adapter 0x0002c90300001301, base LID 13, "node13 HCA-1", port 1
0x000C : 0  : 4   : 16
```

A port uses the block with its own GUID and LID. A file with no such block is
reported and not used. *acmctl cache export* writes hosts and route files.

# LIMITS

A line has up to 8,192 bytes. The option file has up to 1 MiB, the address file
16 MiB, the hosts file 64 MiB and 500,000 addresses, and the route file 4 GiB. A
file past a limit, or one that is a pipe, device or directory, is not used.

# SEE ALSO

*acmd*(8), *acmctl*(1), *ib\_acme*(1)
