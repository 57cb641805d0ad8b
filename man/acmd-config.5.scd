acmd-config(5)

# NAME

acmd-config - the option, address, hosts and route files of acmd

# SYNOPSIS

_/etc/rdma/ibacm\_opts.cfg_++
_/etc/rdma/acmd.conf.d/\*.conf_++
_/etc/rdma/ibacm\_addr.cfg_++
_/etc/rdma/ibacm\_hosts.data_++
_/etc/rdma/ibacm\_route.data_

# DESCRIPTION

*acmd*(8) needs no file, and reads those of ibacm where they exist. Where the
option or address file is missing, it looks for _acm\_opts.cfg_ or
_acm\_addr.cfg_ in the same directory. A file that is named with *-O* or *-A*
must exist. More options are then read from the _.conf_ files in
_/etc/rdma/acmd.conf.d_, in the order of their names.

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
	Where the log goes. A reload reopens it.

	Takes *stdout*, *stderr* or a path with no blanks.

*log\_level* (*0*)
	*0* logs errors and changes of state, *1* adds requests, and *2* or more adds debugging.

	Takes *0*, *1* or *2*.

*lock\_file* (unset: ibacm.pid in the run directory)
	Holds the process ID, and keeps a second daemon from starting.

	Takes a path with no blanks. Needs a restart.

*umad\_debug\_level* (*0*)
	Above zero, libibumad traces its calls on standard error.

	Takes a whole number from 0 to 255.

*metrics\_listen* (*off*)
	Serves Prometheus metrics to anyone who can connect. A port alone means 127.0.0.1.

	Takes *off*, *PORT*, *IPV4:PORT* or *[IPV6]:PORT*. ibacm ignores it. Needs a restart.

## Clients

*librdmacm* (*auto*)
	With *kernel*, librdmacm asks the kernel, which asks the daemon and then the SA. With *socket* it asks the daemon first, which a program needs to get a route or an AF\_IB address from rdma\_getaddrinfo(). *auto* is *kernel*, unless the address or hosts file has IP addresses that IPoIB does not serve, or *server\_mode* is *loop* or *open*.

	Takes *auto*, *kernel* or *socket*. ibacm ignores it.

*server\_mode* (unset: as unix, unless server\_port is set)
	*loop* adds TCP on loopback to the unix socket, and *open* TCP for anyone. Either gives librdmacm a loopback port of its own.

	Takes *unix*, *loop* or *open*. Needs a restart.

*server\_port* (unset: 6125)
	The TCP port. With no *server\_mode* it adds TCP on loopback, but not for librdmacm.

	Takes a whole number from 1 to 65535. Needs a restart.

*acme\_plus\_kernel\_only* (*no*)
	*yes* forces *librdmacm kernel*.

	Takes *yes* or *no*.

## Addresses

*addr\_prot* (*acm*)
	Addresses are resolved by multicast among the daemons.

	Takes *acm*.

*addr\_fallback* (*neigh*)
	*neigh* uses IPoIB's neighbour table first. *sa* finds hosts without a daemon by their node descriptions, which can be stale or set by any host's root.

	Takes *none*, *neigh*, *sa* or *neigh sa*. ibacm ignores it.

*addr\_timeout* (*1440*)
	A lease for learnt addresses, if shorter than *route\_refresh*.

	Takes minutes, such as *10* or *0.5*, or *-1* for never.

*addr\_preload* (*none*)
	Reads *addr\_data\_file*, for addresses that nobody answers for, as behind a router.

	Takes *none* or *acm\_hosts*.

*addr\_data\_file* (*/etc/rdma/ibacm\_hosts.data*)
	The hosts file.

	Takes a path with no blanks.

*support\_ips\_in\_addr\_cfg* (*1*)
	*0*, ibacm's default, skips the address file's IP addresses. IPoIB's are served either way.

	Takes *1* or *0*.

## Paths

*route\_prot* (*sa*)
	*sa* asks the SA. *acm* takes rate, MTU and SL from the best multicast group that both hosts have joined, which suits only a fabric with one SL and no QoS.

	Takes *sa* or *acm*.

*loopback\_prot* (*local*)
	*local* builds the path to the port itself, except under QoS, for a limited member or where a GRH is required. *none* asks the SA.

	Takes *none* or *local*.

*route\_timeout* (*-1*)
	A lease for paths, if shorter than *route\_refresh*.

	Takes minutes, such as *10* or *0.5*, or *-1* for never.

*route\_refresh* (*1*)
	The lease: how long a path, a learnt address or the SA's QoS setting is used unconfirmed. Use in its last quarter renews it. A longer one spares the SA, and hides a silent change for longer.

	Takes minutes above zero, such as *10* or *0.5*, or *-1* for never. ibacm ignores it.

*route\_preload* (*none*)
	Reads *route\_data\_file*. Its paths are served while one, checked once a lease, agrees with the SA.

	Takes *none* or *opensm\_full\_v1*.

*route\_data\_file* (*/etc/rdma/ibacm\_route.data*)
	The route file.

	Takes a path with no blanks.

*table\_fetch* (*yes*)
	Turns a burst of questions into one request for all of the port's paths, once that is cheaper. Turn it off for an SA that suffers from those.

	Takes *yes* or *no*. ibacm ignores it.

*observe\_only* (*no*)
	Asks the SA for every path, and counts where the cache would have helped or differed.

	Takes *yes* or *no*. ibacm ignores it.

*audit\_interval* (*10*)
	At most this often, and 30 seconds apart, one hit is compared with the SA's answer.

	Takes minutes above zero, such as *10* or *0.5*, or *-1* for never. ibacm ignores it.

*sa\_traps* (*no*)
	Subscribes to reports of ports that come and go. A few hundred subscribers can overwhelm OpenSM.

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
	The service IDs that the SM's QoS policy tells apart. All others share a path, so a missing one can get the wrong SL. Set it where jobs use many port numbers under QoS, with no fabric map.

	Takes service IDs and ranges *FIRST-LAST*, in decimal or with *0x*, or *none*. Several lines add up. ibacm ignores it.

*qos\_unhinted* (*decline*)
	Under QoS, librdmacm may name no service ID or traffic class. *decline* makes it ask the kernel, which names both. *answer* gives the default SL.

	Takes *decline* or *answer*. ibacm ignores it.

## Requests to peers and the SA

*timeout* (*2000*)
	How long each try waits for a peer or the SA, plus the subnet time-out. The SA is asked again sooner within that time.

	Takes milliseconds, from 1 to 3600000.

*retries* (*2*)
	Further tries for an unanswered request.

	Takes a whole number from 0 to 1000.

*resolve\_depth* (*1*)
	Address requests that an endpoint has open at once. One stops counting after 100 ms, or 10 ms on a quiet fabric.

	Takes a whole number from 1 to 65536.

*sa\_depth* (unset: adapts to the SA)
	Limits a port's open SA requests, which never exceed 12. ibacm's packaged *1* counts as unset: write *1!*.

	Takes a whole number from 1 to 65536, or *1!*.

*send\_depth* (*1*)
	Peer messages that an endpoint has posted at once.

	Takes a whole number from 1 to 65536.

*recv\_depth* (*1024*)
	An endpoint's buffers for peer messages. Raise it if names take seconds in very large jobs.

	Takes a whole number from 1 to 65536.

*min\_mtu* (*2048*)
	The MTU of the daemons' multicast group. All hosts must agree on it, and all ports reach it.

	Takes *256*, *512*, *1024*, *2048* or *4096*.

*min\_rate* (*10*)
	That group's rate, under the rule of *min\_mtu*. *2* means 2.5. ibacm reads 28, 50, and 400 and above as 10.

	Takes Gb/s, one of 2.5, 5, 10, 14, 20, 25, 28, 30, 40, 50, 56, 60, 80, 100, 112, 120, 168, 200, 300, 400, 600, 800, 1200.

## Shared multicast membership

*mcast\_access\_group* (unset: only root and the daemon's own user)
	The unix group that may join multicast groups through the daemon.

	Takes a group's name or number. ibacm ignores it.

*mcast\_user\_pkeys* (unset: no user is confined)
	Confines a user to these partitions' groups. It grants no access.

	Takes a user's name or number, and then P\_Keys in hexadecimal. Several lines add up. ibacm ignores it.

## Plug-ins

*provider* (unset: built in)
	acmd loads no plug-ins. Any provider but *ibacmp* gives a warning.

	Takes a name, and then *default* or a subnet prefix. Several lines add up.

*provider\_lib\_path* (unset: not used)
	Has no effect.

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
