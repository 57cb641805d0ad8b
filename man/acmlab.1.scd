acmlab(1)

# NAME

acmlab - run programs on a software InfiniBand fabric

# SYNOPSIS

*acmlab run* [_options_] [*--* _command_...]

*acmlab exec* [_options_] _host_ [*--* _command_...]

*acmlab* _command_ [_arguments_]

# DESCRIPTION

*acmlab* starts a fabric of simulated switches under *opensm*(8), and runs
unmodified programs as its hosts. Each host has virtual adapters that carry
unreliable datagrams and requests to the subnet administrator (SA), and refuse
what hardware would refuse. It needs no hardware and no root.

A _port_ is written _host_, _host_:_device_, _host_:_device_:_number_, or
_host_:_number_ for the first device. A host or a device stands for all of its
ports or, where a command takes just one, for the first with a cable. Numbers
are decimal, or hexadecimal after 0x. P_Keys are always hexadecimal.

# RUNNING

*run* [_options_] [*--* _command_...]
	Start a lab, run _command_ or a shell, and then remove all of the lab's
	processes and files. SIGINT, SIGTERM, SIGHUP and SIGQUIT go to the command,
	which is killed 5 seconds later.

	*--hosts* _n_
		Hosts node1 to node<n>, on 4xQDR links. The default is 4, and the most
		is 8192.

	*--topology* _file_
		The output of *ibnetdiscover*(8). Node descriptions name the hosts and
		devices.

	*--partitions* _file_, *--qos* _file_
		OpenSM's partition configuration and QoS policy.

	*--lmc* _n_
		Give each port 2^n LIDs.

	*--sm-host* _host_
		Run OpenSM on this host's port, and not in a switch.

	*--no-sm*
		Start with no subnet manager (SM).

*exec* [*--uid* _n_ [*--gid* _n_] [*--net-caps*]] _host_ [*--* _command_...]
	Become _command_, or a shell, on _host_: with its name, adapters and
	network, and its own /run, /etc/rdma and /var/log. *--uid* changes the user,
	in a lab started by root. *--net-caps* then keeps CAP_NET_ADMIN and
	CAP_NET_RAW.

*up* _host_...
	Give a host its interface ib0, so that it answers ARP and ND. *exec* does so
	too.

*interface* _port_ _name_ [*--pkey* _pkey_] [_address_/_length_...]
	Add an IPoIB interface.

# INSPECTING

*hosts* [*--json*] [_host_...]
	List ports with their state, rate, LID, GUID, GID and IP addresses. *--json*
	adds P_Keys and multicast groups.

*stats* [*--json*] [*--reset*]
	Count SA requests by host, attribute and method, retries included; datagrams
	by sender; probes sent, answered and received; drops by reason; and violations of the adapter's rules. *--reset*
	then clears all but the violations.

*capture*
	Print a line of JSON for each datagram, probe and SA message, until interrupted.

*sa* _port_ _hex_
	Send a MAD to the SA from _port_, and print the whole answer in hexadecimal.
	No fault applies, and nothing is counted.

*inject* _port_ {_port_ | _mgid_} _hex_ [_options_]
	Send a datagram from the first port to a group, or to each queue pair of the
	second port. No fault applies. *--qpn* chooses one queue pair. *--pkey* (ffff),
	*--qkey* (0x80010000), *--source-qpn* (255), *--sgid*, *--slid* and *--no-grh*
	set its headers.

# CHANGING THE FABRIC

Each of these raises the events that hardware would, and returns when the SM
has finished its sweep.

*unplug* _port_..., *replug* _port_...
	Pull and plug cables.

*sm* {*start* | *stop* | *restart* | *failover*} [*--keep*]
	*failover* starts the new SM at another LID. With *--keep*, the SM saves and
	restores memberships and subscriptions, and asks no host to register again.

*move-lid* _port_... [*--to* _lid_]
	Give ports new LIDs. No other port sees an event.

*partitions* _file_, *qos* {_file_ | *--off*}
	Replace OpenSM's file. If OpenSM rejects the new one, the old one stays.

*prefix* _prefix_
	Restart the SM with another subnet prefix, such as fec0::.

*routing* _engine_
	Restart the SM, with its state kept, under another of OpenSM's routing
	engines: minhop, updn, dnup, ftree, dor, lash, sssp, dfsssp or nue.

*trunk* {*unplug* | *replug*} _switch_ _port_
	Pull or restore a cable between two switches. _switch_ is a description.

*phantoms* _file_
	Replace the phantoms: ports that answer probes in every partition, and that
	the SM does not know. Each line has a LID and a GID.

*device* {*add* | *remove* | *fail* | *hang* | *resume*} _host_[:_device_]
	Calls that need a hung device's firmware block until *resume*.
	A failed device stays listed but takes no calls. *add* brings back one that
	was removed or has failed.

*ethernet* _port_...
	Turn ports into Ethernet ports, for the rest of the lab's life.

*require-grh* _port_...
	Make ports need a global route header, as virtual functions do.

*event* _name_ _port_...
	Raise an event and change nothing: *port-active*, *port-error*, *lid-change*,
	*pkey-change*, *gid-change*, *sm-change* or *reregister*.

# DISTURBING TRAFFIC

_traffic_ is *to-sa*, *from-sa*, *sa* for both, *peer* for datagrams,
*probe* for requests of a vendor's class, *probe-reply*, or *all*.
Rules add up, and last until *heal*.

*drop* _traffic_, *duplicate* _traffic_, *delay* _traffic_ _milliseconds_
	A multicast meets the rule once for each receiver.

*refuse* {*busy* | *unsupported* | _status_}
	Answer requests in the SA's place.

*cut* _bytes_
	Keep only that much of each table's records.

*heal*
	Remove all rules.

Each rule takes these options:

*--percent* _n_, *--seed* _n_
	Apply to that share of messages, chosen by the seed. The defaults are 100
	and 1.

*--count* _n_
	Apply that many times.

*--host* _host_
	Only what this host sends or receives. With *probe-reply*, only what it sends.

*--attribute* _name_, *--method* _name_
	Only such SA requests and their replies, by number or by the name that
	*stats* shows: PathRecord and GetTable, for example.

# ENVIRONMENT

*ACMLAB_DIR*
	The lab's folder. *run* sets it for its command, and all other commands read
	it. It holds each host's files under hosts/, and OpenSM's under sm/.

*ACMLAB_NO_SM_CHANGE*
	Where it is set, a host's program gets no SM change event, as on an mlx5
	adapter.

*TMPDIR*
	Where *run* makes that folder. It uses /tmp instead of a path that is
	relative, longer than 40 characters, or under /run or /dev.

# EXIT STATUS

*run* and *exec* give their command's status, 127 where it is not found and 126
where it cannot be run. Any failure of *acmlab* itself gives 1.

# EXAMPLE

```
$ acmlab run --hosts 4
# acmlab exec node1 -- acmd
# acmlab exec node2 -- acmd
# acmlab sm failover
# acmlab exec node1 -- acmctl resolve node2
# acmlab stats
```

# SEE ALSO

*acmd*(8), *acmctl*(1), *opensm*(8), *ibnetdiscover*(8)

lab.md, among acmd's documents, says what the lab does not model. lab/README.md,
in the source, has the adapter's rules and the events of each fault.
