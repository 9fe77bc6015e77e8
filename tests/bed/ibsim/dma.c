// SPDX-License-Identifier: GPL-2.0
/* How an adapter reaches memory: by kernel addresses, by bus addresses, or through an IOMMU. */
#include <linux/dma-direct.h>
#include <linux/iommu.h>
#include <linux/pci.h>

#include "ibsim.h"

/* QEMU's pci-testdev. Only a PCI device gets an IOMMU domain, so adapters borrow this one's. */
#define LENDER_DEVICE_ID 0x0005

static struct device *borrow_pci_device(void)
{
	struct pci_dev *pci = pci_get_device(PCI_VENDOR_ID_REDHAT, LENDER_DEVICE_ID, NULL);

	/* Nothing unplugs it. */
	pci_dev_put(pci);
	if (pci && iommu_get_domain_for_dev(&pci->dev) &&
	    !dma_set_mask_and_coherent(&pci->dev, DMA_BIT_MASK(64)))
		return &pci->dev;
	pr_notice("dma=iommu needs a pci-testdev behind an IOMMU\n");
	return ERR_PTR(-ENODEV);
}

/* What consumers are to map their buffers for: a device, NULL for none, or an error. */
struct device *ibsim_dma_device(const struct ibsim_adapter *adapter)
{
	if (adapter->flavour.dma == IBSIM_DMA_IOMMU)
		return borrow_pci_device();
	return adapter->flavour.dma == IBSIM_DMA_REAL ? adapter->slot : NULL;
}

static void *through_iommu(const struct ibsim_adapter *adapter, u64 address, u32 length)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(adapter->ib.dma_device);
	phys_addr_t first = iommu_iova_to_phys(domain, address);
	phys_addr_t last = iommu_iova_to_phys(domain, address + length - 1);

	return first && last == first + length - 1 ? __va(first) : NULL;
}

/* With real DMA this is the bounce buffer, if there is one. NULL if it is not memory. */
void *ibsim_dma_to_memory(const struct ibsim_adapter *adapter, const struct ib_sge *sge)
{
	unsigned long start = sge->addr;

	if (adapter->flavour.dma == IBSIM_DMA_REAL)
		start = (unsigned long)__va(dma_to_phys(adapter->slot, sge->addr));
	else if (adapter->flavour.dma == IBSIM_DMA_IOMMU)
		start = (unsigned long)through_iommu(adapter, sge->addr, sge->length);
	if (start < PAGE_OFFSET + PAGE_SIZE || start >= (unsigned long)high_memory ||
	    sge->length > (unsigned long)high_memory - start)
		return NULL;
	return (void *)start;
}

/* Returns false, with a violation, if a request's addresses no longer lead where they did. */
bool ibsim_dma_still_mapped(struct ibsim_qp *qp, const struct ibsim_queue *queue,
			    struct ibsim_wqe *wqe)
{
	const u64 *bus = ibsim_bus_addresses(queue, wqe);
	unsigned int i;

	for (i = 0; i < wqe->vecs; i++) {
		if (through_iommu(qp->adapter, bus[i], wqe->vec[i].iov_len) == wqe->vec[i].iov_base)
			continue;
		ibsim_violation(qp->adapter, "QP %u: the buffer of a %s was unmapped while posted",
				qp->ib.qp_num, queue == &qp->sq ? "send" : "receive");
		return false;
	}
	return true;
}
