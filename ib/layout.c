// SPDX-License-Identifier: GPL-2.0
/*
 * Refusing an RDMA core that was built from other headers than this module, as when a vendor's
 * stack has replaced the kernel's. Symbol versions do not always tell: a kernel may have none, and
 * a build can take its checksums from one stack and its headers from the other.
 */
#include "ipoib.h"
#include "ib/layout.h"

/* The padding allows for an RDMA core whose struct ib_device is larger than our headers say. */
struct ipoib_sample_device {
	struct ib_device ib;
	char room[SZ_4K];
};

/*
 * An empty list head points to itself, so the core's offset for a list can be checked without
 * following a pointer. The two lists lie near the start and in the middle of the struct, and the
 * xarray with its flags lies near the end. Every core initialises all three when it allocates the
 * device, whatever its configuration.
 */
static bool ipoib_layout_matches(const struct ib_device *device)
{
	return list_empty(&device->event_handler_list) && list_empty(&device->dev.kobj.entry) &&
	       device->compat_devs.xa_flags == XA_FLAGS_ALLOC;
}

/**
 * ipoib_layout_check() - have the RDMA core allocate a device, and check it against our headers
 *
 * Context: Module initialisation; sleeps.
 * Return: 0, -ENOMEM, or -EINVAL after logging what to do.
 */
int ipoib_layout_check(void)
{
	struct ipoib_sample_device *sample = ib_alloc_device(ipoib_sample_device, ib);
	bool matches;

	if (!sample)
		return -ENOMEM;

	matches = ipoib_layout_matches(&sample->ib);
	ib_dealloc_device(&sample->ib);
	if (matches)
		return 0;

	pr_err("the loaded ib_core does not match the RDMA headers of this build (%s); build again with the right OFA_DIR\n",
	       IPOIB_RDMA_HEADERS);
	return -EINVAL;
}
