// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loading, unloading, and the files in /sys/module/kport/parameters.
 *
 * `counters` has a line for each adapter, in the order of rig/adapter.py's Counters.
 * `control` takes an adapter's number and then:
 *   down, up           its cable
 *   unplug, plug       its ib_device
 *   lose-requests N    its next N requests to the SA
 *   lose-segments N    every Nth RMPP segment on the way to it; 0 for none
 *   delay-requests N   its requests to the SA arrive N ms late
 *   ignore-probes N    1 loses the probes on the way to it, and 0 ends that
 *   hang-firmware N    1 blocks the commands that a real adapter's firmware runs, until 0
 */
#include "kport.h"

DEFINE_SPINLOCK(big_lock);
static bool ready;

static int control(const char *line, const struct kernel_param *param)
{
	uint index, count = 0;
	struct subnet_node *n;
	char verb[16];

	if (!ready || sscanf(line, "%u %15s %u", &index, verb, &count) < 2 || index >= adapters)
		return -EINVAL;
	n = adapter_nodes[index];
	if (!strcmp(verb, "plug"))
		return plug(n);
	if (!strcmp(verb, "unplug")) {
		unplug(n);
		return 0;
	}

	guard(spinlock_irqsave)(&big_lock);
	if (!strcmp(verb, "up") || !strcmp(verb, "down"))
		set_link(&n->ports[1], !strcmp(verb, "up"));
	else if (!strcmp(verb, "lose-requests"))
		n->requests_to_lose = count;
	else if (!strcmp(verb, "lose-segments"))
		n->lose_each_segment = count;
	else if (!strcmp(verb, "delay-requests"))
		n->request_delay_ms = count;
	else if (!strcmp(verb, "ignore-probes"))
		n->ignores_probes = count;
	else if (!strcmp(verb, "hang-firmware"))
		WRITE_ONCE(n->firmware_hangs, count);
	else
		return -EINVAL;
	return 0;
}
module_param_call(control, control, NULL, NULL, 0200);

static int show_counters(char *out, const struct kernel_param *param)
{
	int i, size = 0;

	for (i = 0; ready && i < adapters; i++) {
		const struct counts *c = &adapter_nodes[i]->counts;

		/* With their names, they would not fit the page. */
		size += scnprintf(out + size, PAGE_SIZE - size, "%u %u %u %u %u %u %u %u %u %u %u\n", c->path_gets,
				  c->path_tables, c->memberships, c->other_requests, c->probes, c->probes_answered,
				  c->multicasts, c->segments, c->unicasts, c->no_buffer, c->lost);
	}
	return size;
}
module_param_call(counters, NULL, show_counters, NULL, 0444);

static void stop(void)
{
	int i;

	ready = false;
	for (i = 0; i < MAX_ADAPTERS && adapter_nodes[i] && !IS_ERR_OR_NULL(adapter_nodes[i]->parent); i++) {
		unplug(adapter_nodes[i]);
		root_device_unregister(adapter_nodes[i]->parent);
	}
	subnet_destroy();
}

static int __init start(void)
{
	int error = subnet_create(), i;
	char name[16];

	for (i = 0; i < adapters && !error; i++) {
		struct subnet_node *n = adapter_nodes[i];

		snprintf(name, sizeof(name), "kport%d", i);
		n->parent = root_device_register(name);
		error = PTR_ERR_OR_ZERO(n->parent) ?: plug(n);
	}
	if (error)
		stop();
	ready = !error;
	return error;
}

module_init(start);
module_exit(stop);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("A software InfiniBand subnet, for tests in a throw-away guest");
