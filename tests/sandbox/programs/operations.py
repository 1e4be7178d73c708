"""Carries out the file operations given as JSON, and prints each outcome and the final tree."""

import errno
import json
import os
import shutil
import stat
import sys

ROOT = os.getcwd()


def write(path, flags):
    descriptor = os.open(path, flags, 0o644)
    try:
        return os.write(descriptor, path.encode())
    finally:
        os.close(descriptor)


def read(path):
    with open(path) as file:
        return file.read()


def describe(status):
    return [status.st_mode, None if stat.S_ISDIR(status.st_mode) else status.st_size]


def from_inside(path, action):
    os.chdir(path)
    try:
        return action()
    finally:
        os.chdir(ROOT)


def with_descriptor(path, action):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return action(descriptor)
    finally:
        os.close(descriptor)


def set_and_get_time(path):
    os.utime(path, (5, 7))
    return os.stat(path).st_mtime


def tree(path):
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path).replace(ROOT, "")
    if stat.S_ISDIR(status.st_mode):
        entries = {
            entry.name: [entry.is_dir(follow_symlinks=False), tree(entry.path)]
            for entry in os.scandir(path)
        }
        return [status.st_mode, entries]
    return [status.st_mode, read(path)]


OPERATIONS = {
    "overwrite": lambda a, b: write(a, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "append": lambda a, b: write(a, os.O_WRONLY | os.O_CREAT | os.O_APPEND),
    "create": lambda a, b: write(a, os.O_WRONLY | os.O_CREAT | os.O_EXCL),
    "update": lambda a, b: write(a, os.O_RDWR | os.O_NOFOLLOW),
    "truncate": lambda a, b: os.truncate(a, len(b) % 3),
    "read": lambda a, b: read(a),
    "stat": lambda a, b: describe(os.stat(a)),
    "lstat": lambda a, b: os.lstat(a).st_mode,
    "list": lambda a, b: sorted(os.listdir(a)),
    "unlink": lambda a, b: os.unlink(a),
    "mkdir": lambda a, b: os.mkdir(a),
    "rmdir": lambda a, b: os.rmdir(a),
    "rmtree": lambda a, b: shutil.rmtree(a),
    "rename": os.rename,
    "link": lambda a, b: os.link(a, b, follow_symlinks=False),
    "symlink": lambda a, b: os.symlink(os.path.basename(a.rstrip("/.")), b),
    "absolute symlink": lambda a, b: os.symlink(os.path.join(ROOT, a), b),
    "chmod": lambda a, b: os.chmod(a, 0o750),
    "fchmod": lambda a, b: with_descriptor(a, lambda fd: os.fchmod(fd, 0o710)),
    "utime": lambda a, b: set_and_get_time(a),
    "getcwd": lambda a, b: from_inside(a, os.getcwd).replace(ROOT, ""),
    "write inside": lambda a, b: from_inside(a, lambda: write("new", os.O_WRONLY | os.O_CREAT)),
    "mkdirat": lambda a, b: with_descriptor(a, lambda fd: os.mkdir("raw", dir_fd=fd)),
    "list descriptor": lambda a, b: sorted(with_descriptor(a, os.listdir)),
}

if __name__ == "__main__":
    outcomes = []
    for name, first, second in json.loads(sys.argv[1]):
        try:
            outcomes.append(OPERATIONS[name](first, second))
        except OSError as error:
            outcomes.append(errno.errorcode.get(error.errno))
    print(json.dumps([outcomes, tree(ROOT)]))
