// SPDX-License-Identifier: GPL-2.0
/* The device under an adapter. It has its own bus, which rtnetlink asks for the number of VFs. */
#include <linux/dma-mapping.h>

#include "ibsim.h"

struct ibsim_slot {
	struct device dev;
	struct device_dma_parameters dma;
	int vfs;
};

static int slot_num_vf(struct device *dev)
{
	return container_of(dev, struct ibsim_slot, dev)->vfs;
}

static void slot_release(struct device *dev)
{
	kfree(container_of(dev, struct ibsim_slot, dev));
}

static ibsim_bus_type slot_bus = {
	.name = "ibsim",
	.num_vf = slot_num_vf,
};

/* device_unregister() undoes it. */
struct device *ibsim_slot_add(unsigned int index, int vfs)
{
	struct ibsim_slot *slot = kzalloc(sizeof(*slot), GFP_KERNEL);
	int err;

	if (!slot)
		return ERR_PTR(-ENOMEM);
	slot->vfs = vfs;
	device_initialize(&slot->dev);
	slot->dev.bus = &slot_bus;
	slot->dev.release = slot_release;
	slot->dev.dma_parms = &slot->dma;
	slot->dev.coherent_dma_mask = DMA_BIT_MASK(64);
	slot->dev.dma_mask = &slot->dev.coherent_dma_mask;
	err = dev_set_name(&slot->dev, "ibsim.%u", index) ?: device_add(&slot->dev);
	if (err) {
		put_device(&slot->dev);
		return ERR_PTR(err);
	}
	return &slot->dev;
}

int ibsim_slots_init(void)
{
	return bus_register(&slot_bus);
}

void ibsim_slots_exit(void)
{
	bus_unregister(&slot_bus);
}
