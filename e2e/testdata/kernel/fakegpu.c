/*
 * Builds a tree of real sysfs directories, attributes and links under
 * /sys/kernel/fakegpu. Each write to /proc/fakegpu is one command: a letter,
 * a path relative to that directory, a newline and an argument.
 *
 *   d  make a directory
 *   f  make an attribute with the argument as its contents, or change them
 *   l  make a link to the directory that the argument names
 *   r  remove an attribute, a link or an empty directory
 *   k  print the argument to the kernel log
 */
#include <linux/kobject.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/proc_fs.h>
#include <linux/slab.h>
#include <linux/string.h>

struct node {
	struct list_head list;
	char kind;
	char *path;
	struct kobject *parent, *dir;
	struct kobj_attribute attribute;
	size_t size;
	char data[PAGE_SIZE - 1]; /* the most that an attribute may show */
};

static LIST_HEAD(nodes);
static struct kobject *top;
/* Two locks, because removing an attribute waits for its readers. */
static DEFINE_MUTEX(tree_lock);
static DEFINE_MUTEX(data_lock);

static ssize_t show(struct kobject *dir, struct kobj_attribute *attribute, char *page)
{
	struct node *n = container_of(attribute, struct node, attribute);
	size_t size;

	mutex_lock(&data_lock);
	size = n->size;
	memcpy(page, n->data, size);
	mutex_unlock(&data_lock);
	return size;
}

static void set_data(struct node *n, const char *data, size_t size)
{
	mutex_lock(&data_lock);
	n->size = min(size, sizeof(n->data));
	memcpy(n->data, data, n->size);
	mutex_unlock(&data_lock);
}

static struct node *find(const char *path, size_t length)
{
	struct node *n;

	list_for_each_entry(n, &nodes, list)
		if (!strncmp(n->path, path, length) && !n->path[length])
			return n;
	return NULL;
}

static struct kobject *find_dir(const char *path, size_t length)
{
	struct node *n = find(path, length);

	return n ? n->dir : NULL;
}

static int publish(struct node *n, const char *argument, size_t size)
{
	const char *name = kbasename(n->path);
	struct kobject *target;

	n->parent = name == n->path ? top : find_dir(n->path, name - n->path - 1);
	if (!n->parent)
		return -ENOENT;
	switch (n->kind) {
	case 'd':
		n->dir = kobject_create_and_add(name, n->parent);
		return n->dir ? 0 : -ENOMEM;
	case 'f':
		set_data(n, argument, size);
		n->attribute.attr.name = name;
		n->attribute.attr.mode = 0444;
		n->attribute.show = show;
		return sysfs_create_file(n->parent, &n->attribute.attr);
	case 'l':
		target = find_dir(argument, size);
		return target ? sysfs_create_link(n->parent, target, name) : -ENOENT;
	default:
		return -EINVAL;
	}
}

static int add_node(char kind, const char *path, const char *argument, size_t size)
{
	struct node *n = kzalloc(sizeof(*n), GFP_KERNEL);
	int err;

	if (!n)
		return -ENOMEM;
	n->kind = kind;
	n->path = kstrdup(path, GFP_KERNEL);
	err = n->path ? publish(n, argument, size) : -ENOMEM;
	if (err) {
		kfree(n->path);
		kfree(n);
		return err;
	}
	list_add(&n->list, &nodes);
	return 0;
}

static void remove_node(struct node *n)
{
	if (n->kind == 'd')
		kobject_put(n->dir);
	else if (n->kind == 'f')
		sysfs_remove_file(n->parent, &n->attribute.attr);
	else
		sysfs_remove_link(n->parent, kbasename(n->path));
	list_del(&n->list);
	kfree(n->path);
	kfree(n);
}

static int run(char kind, const char *path, const char *argument, size_t size)
{
	struct node *n = find(path, strlen(path));

	if (kind == 'k')
		pr_err("%s\n", argument);
	else if (!n)
		return kind == 'r' ? -ENOENT : add_node(kind, path, argument, size);
	else if (kind == 'r')
		remove_node(n);
	else if (kind == 'f' && n->kind == 'f')
		set_data(n, argument, size);
	else
		return -EEXIST;
	return 0;
}

static ssize_t write_command(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
	char *command = memdup_user_nul(from, size);
	char *newline;
	int err = -EINVAL;

	if (IS_ERR(command))
		return PTR_ERR(command);
	newline = strchr(command, '\n');
	if (newline && newline > command) {
		*newline = '\0';
		mutex_lock(&tree_lock);
		err = run(command[0], command + 1, newline + 1, command + size - newline - 1);
		mutex_unlock(&tree_lock);
	}
	kfree(command);
	return err ? err : size;
}

static const struct proc_ops operations = { .proc_write = write_command };

static int __init fakegpu_init(void)
{
	top = kobject_create_and_add("fakegpu", kernel_kobj);
	return top && proc_create("fakegpu", 0200, NULL, &operations) ? 0 : -ENOMEM;
}

module_init(fakegpu_init);
MODULE_LICENSE("Dual MIT/GPL");
