// SPDX-License-Identifier: GPL-2.0
/*
 * A ConnectX on PCI: a root bus of its own, its configuration space, its BAR and MSI-X.
 *
 * The BAR is RAM, which the kernel maps for a driver only if it was reserved at boot.
 */
#include <linux/module.h>
#include <linux/pci.h>
#include <asm/apic.h>

#include "cx.h"

#define CX_PCI_DOMAIN		0xc
#define CX_DEVICE_ID		0x101b
#define CX_CLASS		0x0207
#define CX_MSIX_CAP		0x40
#define CX_MSIX_FLAGS		(CX_MSIX_CAP + PCI_MSIX_FLAGS)
#define CX_BARS_BYTES		(IBSIM_MAX_ADAPTERS * CX_BAR_BYTES)
/* The address of an MSI message on x86. */
#define CX_MSI_DESTINATION	GENMASK(19, 12)
#define CX_MSI_LOGICAL		BIT(2)

static ulong bars;
module_param(bars, ulong, 0444);
MODULE_PARM_DESC(bars, "The address of 8 MiB that memmap= has reserved, for ConnectX adapters");

static void __iomem *cx_bars;

/* The PCI core can point to these for longer than a function lives. */
static struct cx_socket {
	struct pci_sysdata sysdata;
	struct resource window, numbers;
	struct cx_function *fn;
	/* The PCI core serializes its accesses. */
	u8 config[PCI_CFG_SPACE_SIZE];
} cx_sockets[IBSIM_MAX_ADAPTERS];

int cx_bars_map(void)
{
	if (!bars || region_intersects(bars, CX_BARS_BYTES, IORESOURCE_SYSTEM_RAM,
				       IORES_DESC_NONE) != REGION_DISJOINT) {
		pr_notice("verbs=connectx needs bars=, and that memory reserved with memmap=\n");
		return -EINVAL;
	}
	cx_bars = ioremap(bars, CX_BARS_BYTES);
	return cx_bars ? 0 : -ENOMEM;
}

void cx_bars_unmap(void)
{
	iounmap(cx_bars);
}

void __iomem *cx_bar(unsigned int index)
{
	return cx_bars + index * CX_BAR_BYTES;
}

static int cx_read_config(struct pci_bus *bus, unsigned int devfn, int at, int size, u32 *value)
{
	*value = devfn ? U32_MAX : 0;
	if (devfn)
		return PCIBIOS_DEVICE_NOT_FOUND;
	if (at + size <= PCI_CFG_SPACE_SIZE)
		memcpy(value, cx_sockets[bus->number].config + at, size);
	return PCIBIOS_SUCCESSFUL;
}

static int cx_write_config(struct pci_bus *bus, unsigned int devfn, int at, int size, u32 value)
{
	static const u8 writable[PCI_CFG_SPACE_SIZE] = {
		[PCI_COMMAND] = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER,
		[PCI_COMMAND + 1] = PCI_COMMAND_INTX_DISABLE >> 8,
		[PCI_BASE_ADDRESS_0 + 2] = (-CX_BAR_BYTES >> 16) & 0xff,
		[PCI_BASE_ADDRESS_0 + 3] = 0xff,
		[CX_MSIX_FLAGS + 1] = (PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL) >> 8,
	};
	u8 *config = cx_sockets[bus->number].config;

	if (devfn)
		return PCIBIOS_DEVICE_NOT_FOUND;
	for (; size-- && at < PCI_CFG_SPACE_SIZE; at++, value >>= 8)
		config[at] ^= (config[at] ^ value) & writable[at];
	return PCIBIOS_SUCCESSFUL;
}

static struct pci_ops cx_pci_ops = { .read = cx_read_config, .write = cx_write_config };

/* NULL unless @dev is the PCI function of a plugged ConnectX. */
struct cx_function *cx_function_of(struct device *dev)
{
	if (!dev || !dev_is_pci(dev) || to_pci_dev(dev)->bus->ops != &cx_pci_ops)
		return NULL;
	return cx_sockets[to_pci_dev(dev)->bus->number].fn;
}

static void cx_describe_function(u8 *config, u32 bar, u32 last_vector)
{
	memset(config, 0, PCI_CFG_SPACE_SIZE);
	put_unaligned_le16(PCI_VENDOR_ID_MELLANOX, config + PCI_VENDOR_ID);
	put_unaligned_le16(CX_DEVICE_ID, config + PCI_DEVICE_ID);
	put_unaligned_le16(PCI_STATUS_CAP_LIST, config + PCI_STATUS);
	put_unaligned_le16(CX_CLASS, config + PCI_CLASS_DEVICE);
	put_unaligned_le32(bar, config + PCI_BASE_ADDRESS_0);
	config[PCI_CAPABILITY_LIST] = CX_MSIX_CAP;
	config[CX_MSIX_CAP] = PCI_CAP_ID_MSIX;
	put_unaligned_le16(last_vector, config + CX_MSIX_FLAGS);
	put_unaligned_le32(CX_MSIX_TABLE, config + CX_MSIX_CAP + PCI_MSIX_TABLE);
	put_unaligned_le32(CX_MSIX_PENDING, config + CX_MSIX_CAP + PCI_MSIX_PBA);
}

/* Drivers that are loaded have probed the function by the time that this returns. */
int cx_bus_add(struct cx_function *fn)
{
	unsigned int index = fn->adapter.index;
	struct cx_socket *socket = &cx_sockets[index];
	resource_size_t start = bars + index * CX_BAR_BYTES;
	struct resource window = DEFINE_RES_MEM_NAMED(start, CX_BAR_BYTES, "ibsim");
	LIST_HEAD(resources);

	socket->fn = fn;
	socket->sysdata = (struct pci_sysdata) { CX_PCI_DOMAIN, fn->adapter.flavour.node };
	socket->window = window;
	socket->numbers = (struct resource) { index, index, .flags = IORESOURCE_BUS };
	cx_describe_function(socket->config, start, fn->adapter.flavour.vectors);
	if (insert_resource(&iomem_resource, &socket->window))
		return -EBUSY;

	pci_add_resource(&resources, &socket->window);
	pci_add_resource(&resources, &socket->numbers);
	pci_lock_rescan_remove();
	fn->bus = pci_scan_root_bus(NULL, index, &cx_pci_ops, &socket->sysdata, &resources);
	if (fn->bus) {
		pci_bus_claim_resources(fn->bus);
		pci_bus_add_devices(fn->bus);
	}
	pci_unlock_rescan_remove();
	if (fn->bus)
		return 0;

	pci_free_resource_list(&resources);
	remove_resource(&socket->window);
	return -ENOMEM;
}

void cx_bus_remove(struct cx_function *fn)
{
	struct pci_host_bridge *bridge = to_pci_host_bridge(fn->bus->bridge);

	pci_lock_rescan_remove();
	pci_stop_root_bus(fn->bus);
	pci_remove_root_bus(fn->bus);
	pci_unlock_rescan_remove();
	pci_free_host_bridge(bridge);
	remove_resource(&cx_sockets[fn->adapter.index].window);
}

/* A CPU cannot write an MSI message, so it sends the vector as an IPI. QEMU's APIC IDs count up. */
static void cx_send_message(void __iomem *entry)
{
	u32 address = readl(entry + PCI_MSIX_ENTRY_LOWER_ADDR);
	unsigned int cpu = FIELD_GET(CX_MSI_DESTINATION, address);

	if (address & CX_MSI_LOGICAL)
		cpu = ffs(cpu) - 1;
	if (cpu < nr_cpu_ids && cpu_online(cpu))
		apic->send_IPI(cpu, (u8)readl(entry + PCI_MSIX_ENTRY_DATA));
}

/* Sends the pending vectors. One that is masked stays pending. */
void cx_send_interrupts(struct cx_function *fn)
{
	u16 flags = get_unaligned_le16(cx_sockets[fn->adapter.index].config + CX_MSIX_FLAGS);
	unsigned int vector;

	lockdep_assert_held(&ibsim_lock);
	for_each_set_bit(vector, fn->pending, CX_VECTORS) {
		void __iomem *entry = fn->bar + CX_MSIX_TABLE + vector * PCI_MSIX_ENTRY_SIZE;

		if (!(flags & PCI_MSIX_FLAGS_ENABLE) || flags & PCI_MSIX_FLAGS_MASKALL ||
		    readl(entry + PCI_MSIX_ENTRY_VECTOR_CTRL) & PCI_MSIX_ENTRY_CTRL_MASKBIT) {
			cx_look_later(fn);
			continue;
		}
		__clear_bit(vector, fn->pending);
		cx_send_message(entry);
	}
}
