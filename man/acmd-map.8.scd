acmd-map(8)

# NAME

acmd-map - publish all paths of an InfiniBand fabric as files, and keep them true

# SYNOPSIS

*acmd-map* {*publish*|*status*|*show*|*check*|*withdraw*} [_folder_] [_option_]...

# DESCRIPTION

*acmd-map* computes every path from the tables of the subnet administrator (SA),
has the SA confirm each class of them, and serves them to each host's *acmd*(8).
Run it on each host of a subnet manager (SM), where hosts find it by themselves.
They stop using a map that is not renewed for 8 seconds.

It also writes the map into _folder_. The default is $STATE_DIRECTORY, or else
/var/lib/acmd-map.

# COMMANDS

*publish*
	Make the map and keep it true, until SIGTERM or SIGINT. Unless _folder_ is
	given, stand by beside an SM that is not the master. Where another publisher
	has the folder, stand by until that one ends, loses its port, or hangs for 8
	seconds.

*status*
	Takes a folder or a publisher's URL. Print how many hosts it serves, and
	each partition's state: *whole*, *filling*, *stale*, *damaged*,
	*withdrawn*, or *retired* once it is gone. A URL shows all tenants as one.
	For a folder, also name the partitions that have no map, the progress of a
	long reading, and the 20 cables that slow the most paths. It succeeds once all maps that are not retired are whole.

*show*
	Print what the map holds, however old it is, with the hosts' names.

*check*
	Ask the SA for random paths of the map, and print those that differ.

*withdraw* [*--undo*]
	Stop all hosts from using the map, within 10 seconds, until *--undo*.

# OPTIONS

*--port* _device_[/_number_]
	For *publish* and *check*: the port to ask from. By default *publish* takes one
	with an SM, or else the first that is active.

*--sa-key-file* _file_
	For both: a file that holds the SA key, such as *0x0123456789abcdef*. Only
	with it does the SA tell who is in which partition, and under NVIDIA's
	enhanced trust model anything at all. OpenSM ignores a wrong key's requests.
	On the SM's port, *publish* finds the key by itself.

*--qos-policy* _file_|*none*
	For *publish*: the QoS policy file that the SM has loaded, or *none* if it has
	none. On the SM's port it finds that by itself. Without the policy, a fabric
	with QoS gets no answers for rdma_cm.

*--listen* [_address_:]_port_|*none*
	For *publish*: where to serve HTTP. The default is port 9126 of all addresses,
	or any port if that is taken. With *none* it only writes the folder.

*--cache* _url_
	For *publish*: an HTTP cache in front of it. May be repeated. Each host tries
	two of them, and then the publisher.

*--share* _percent_
	For *publish*: the most that it takes of the SA's time. The default is 25.

*--partition* _pkey_
	Map or show only this partition. For *publish* it may be repeated.

*-v*, *--verbose*
	For *publish*: also log that ports come, go or change.

*--paths*, *--from* _end_, *--to* _end_
	For *show*: list all paths, or those from or to this GID or LID.

*--service-id* _id_, *--qos-class* _n_
	For *show*: list those that a question with these fields gets.

*--json*
	For *status* and *show*: print JSON.

*--samples* _n_
	For *check*: how many paths of each partition. The default is 100.

# EXIT STATUS

0 where all is well, 1 where it is not, and 2 for wrong usage.

# FILES

_folder_/_pkey_/head, _folder_/_pkey_/_hash_.map
	A partition's map. A damaged file is written again, and an old one removed.

_folder_/metrics, _folder_/report.json, _folder_/names.json
	For Prometheus, *status* and *show*.

_folder_/withdrawn
	Is there while the map is withdrawn.

/etc/default/acmd-map
	Sets *ACMD_MAP_FLAGS* for *acmd-map.service*.

# SEE ALSO

*acmd*(8), *acmd-serve*(8), *acmd-config*(5), and map.md in /usr/share/doc/acmd
