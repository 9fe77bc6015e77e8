// SPDX-License-Identifier: GPL-2.0
/* The files in /sys/class/net/<interface>/. */
#include <linux/rtnetlink.h>
#include <linux/sched/signal.h>

#include "admin/iface.h"
#include "admin/settings.h"
#include "admin/sysfs.h"
#include "ib/affinity.h"

#define IPOIB_MAX_WORD	160
#define IPOIB_PKEY_HELP	"a P_Key is a number from 1 to 0xffff, but not 0x8000; hex needs its 0x"
#define IPOIB_QOS_HELP	"qos_classes takes a number from 0 to 4095 for each of up to 16 classes"

static struct ipoib_dev *ipoib_of(struct device *device)
{
	return ipoib_priv(to_net_dev(device));
}

/* Calls @apply under RTNL, with the text stripped of the white space around it. */
static ssize_t ipoib_store(struct device *device, const char *buf, size_t len,
			   int (*apply)(struct ipoib_dev *priv, const char *word))
{
	struct ipoib_dev *priv = ipoib_of(device);
	char word[IPOIB_MAX_WORD];
	int err = -ENODEV;

	if (!ns_capable(dev_net(priv->dev)->user_ns, CAP_NET_ADMIN))
		return -EPERM;
	if (strscpy(word, skip_spaces(buf), sizeof(word)) < 0)
		word[0] = '\0';

	/*
	 * Waiting for RTNL could deadlock: its holder may be removing this file, and the removal
	 * waits for this write to end.
	 */
	if (!rtnl_trylock())
		return restart_syscall();
	if (priv->dev->reg_state == NETREG_REGISTERED)
		err = apply(priv, strim(word));
	rtnl_unlock();
	return err ?: len;
}

static int ipoib_refuse(struct ipoib_dev *priv, const char *why)
{
	netdev_warn(priv->dev, "%s\n", why);
	return -EINVAL;
}

static int ipoib_apply_mode(struct ipoib_dev *priv, const char *word)
{
	bool connected;

	if (ipoib_mode_parse(word, &connected))
		return ipoib_refuse(priv, "mode takes datagram or connected");
	return ipoib_set_mode(priv, connected, NULL);
}

static ssize_t mode_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n",
			  ipoib_mode_name(READ_ONCE(ipoib_of(device)->config.connected)));
}

static ssize_t mode_store(struct device *device, struct device_attribute *attr, const char *buf,
			  size_t len)
{
	return ipoib_store(device, buf, len, ipoib_apply_mode);
}
static DEVICE_ATTR_RW(mode);

static int ipoib_apply_transport(struct ipoib_dev *priv, const char *word)
{
	enum ipoib_transport transport;

	if (ipoib_cm_transport_parse(word, &transport))
		return ipoib_refuse(priv, "cm_transport takes rc, uc or none");
	return ipoib_set_transport(priv, transport);
}

static ssize_t cm_transport_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n",
			  ipoib_cm_transport_name(READ_ONCE(ipoib_of(device)->config.transport)));
}

static ssize_t cm_transport_store(struct device *device, struct device_attribute *attr,
				  const char *buf, size_t len)
{
	return ipoib_store(device, buf, len, ipoib_apply_transport);
}
static DEVICE_ATTR_RW(cm_transport);

static int ipoib_apply_umcast(struct ipoib_dev *priv, const char *word)
{
	unsigned int value;

	if (kstrtouint(word, 0, &value))
		return ipoib_refuse(priv, "umcast takes 0 or 1");
	ipoib_set_umcast(priv, value);
	return 0;
}

static ssize_t umcast_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", READ_ONCE(ipoib_of(device)->config.umcast));
}

static ssize_t umcast_store(struct device *device, struct device_attribute *attr, const char *buf,
			    size_t len)
{
	return ipoib_store(device, buf, len, ipoib_apply_umcast);
}
static DEVICE_ATTR_RW(umcast);

static int ipoib_apply_qos_classes(struct ipoib_dev *priv, const char *words)
{
	char copy[IPOIB_MAX_WORD], *rest = copy, *word;
	u16 qos[TC_MAX_QUEUE] = {};
	unsigned int count = 0;

	strscpy(copy, words, sizeof(copy));
	while ((word = strsep(&rest, " ,\t\n"))) {
		if (!*word)
			continue;
		if (count == TC_MAX_QUEUE || kstrtou16(word, 0, &qos[count]) ||
		    qos[count++] > IPOIB_QOS_MASK)
			return ipoib_refuse(priv, IPOIB_QOS_HELP);
	}
	if (!count)
		return ipoib_refuse(priv, IPOIB_QOS_HELP);

	ipoib_classes_set_qos(priv, qos);
	return 0;
}

static ssize_t qos_classes_show(struct device *device, struct device_attribute *attr, char *buf)
{
	struct ipoib_dev *priv = ipoib_of(device);
	unsigned int class, count = TC_MAX_QUEUE;
	int len = 0;

	while (count > READ_ONCE(priv->config.classes.count) && !ipoib_class_qos(priv, count - 1))
		count--;
	for (class = 0; class < count; class++)
		len += scnprintf(buf + len, PAGE_SIZE - len, "%u%c", ipoib_class_qos(priv, class),
				 class + 1 < count ? ' ' : '\n');
	return len;
}

static ssize_t qos_classes_store(struct device *device, struct device_attribute *attr,
				 const char *buf, size_t len)
{
	return ipoib_store(device, buf, len, ipoib_apply_qos_classes);
}
static DEVICE_ATTR_RW(qos_classes);

static ssize_t pkey_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "0x%04x\n", READ_ONCE(ipoib_of(device)->identity.pkey));
}
static DEVICE_ATTR_RO(pkey);

static ssize_t parent_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", ipoib_of(device)->parent->dev->name);
}
static DEVICE_ATTR_RO(parent);

static ssize_t completion_vectors_show(struct device *device, struct device_attribute *attr,
				       char *buf)
{
	struct ipoib_dev *priv = ipoib_of(device);
	unsigned int queue, count = READ_ONCE(priv->config.channels);
	int len = 0;

	for (queue = 0; queue < count; queue++)
		len += scnprintf(buf + len, PAGE_SIZE - len, "%u%c",
				 ipoib_queue_vector(priv, queue), queue + 1 < count ? ' ' : '\n');
	return len;
}
static DEVICE_ATTR_RO(completion_vectors);

static ssize_t ud_completion_vector_show(struct device *device, struct device_attribute *attr,
					 char *buf)
{
	return sysfs_emit(buf, "%u\n", ipoib_of(device)->channels.ud->vector);
}
static DEVICE_ATTR_RO(ud_completion_vector);

static int ipoib_parse_pkey(struct ipoib_dev *priv, const char *word, u16 *pkey)
{
	if (kstrtou16(word, 0, pkey) || !(*pkey & IPOIB_PKEY_MASK))
		return ipoib_refuse(priv, IPOIB_PKEY_HELP);
	return 0;
}

static int ipoib_apply_create_child(struct ipoib_dev *priv, const char *word)
{
	u16 pkey;
	int err = ipoib_parse_pkey(priv, word, &pkey);

	if (err)
		return err;

	err = ipoib_iface_add_child(priv, pkey);
	if (err == -ENOTUNIQ)
		netdev_warn(priv->dev, "P_Key 0x%04x has an interface already\n", pkey);
	else if (err)
		netdev_warn(priv->dev, "cannot make a child for P_Key 0x%04x: %pe\n", pkey,
			    ERR_PTR(err));
	return err;
}

static ssize_t create_child_store(struct device *device, struct device_attribute *attr,
				  const char *buf, size_t len)
{
	return ipoib_store(device, buf, len, ipoib_apply_create_child);
}
static DEVICE_ATTR_WO(create_child);

static int ipoib_apply_delete_child(struct ipoib_dev *priv, const char *word)
{
	u16 pkey;
	int err = ipoib_parse_pkey(priv, word, &pkey) ?: ipoib_iface_delete_child(priv, pkey);

	if (err == -ENODEV)
		netdev_warn(priv->dev, "no child has P_Key 0x%04x\n", pkey);
	return err;
}

static ssize_t delete_child_store(struct device *device, struct device_attribute *attr,
				  const char *buf, size_t len)
{
	ssize_t ret = ipoib_store(device, buf, len, ipoib_apply_delete_child);

	if (ret > 0)
		ipoib_iface_wait_deleted();
	return ret;
}
static DEVICE_ATTR_WO(delete_child);

static struct attribute *ipoib_attributes[] = {
	&dev_attr_mode.attr,
	&dev_attr_cm_transport.attr,
	&dev_attr_umcast.attr,
	&dev_attr_qos_classes.attr,
	&dev_attr_pkey.attr,
	&dev_attr_parent.attr,
	&dev_attr_completion_vectors.attr,
	&dev_attr_ud_completion_vector.attr,
	&dev_attr_create_child.attr,
	&dev_attr_delete_child.attr,
	NULL
};

static umode_t ipoib_attribute_mode(struct kobject *kobj, struct attribute *attr, int index)
{
	bool child = ipoib_of(kobj_to_dev(kobj))->parent;

	if (attr == &dev_attr_parent.attr)
		return child ? attr->mode : 0;
	if (attr == &dev_attr_create_child.attr || attr == &dev_attr_delete_child.attr)
		return child ? 0 : attr->mode;
	return attr->mode;
}

const struct attribute_group ipoib_sysfs_group = {
	.attrs = ipoib_attributes,
	.is_visible = ipoib_attribute_mode,
};
