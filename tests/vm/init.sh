#!/bin/sh
# The virtual machine's first process. It adds an account and the tests' unit, and becomes systemd.
set -eu
export PATH=/usr/sbin:/usr/bin
here=$(dirname "$0")

# A link, since a mount below /usr would change what sandboxes get.
mkdir /modules
mount -t ext4 -o ro /dev/nvme0n3 /modules
rm -rf /usr/lib/modules
ln -s /modules /usr/lib/modules

# harness.ORDINARY_ID, with a systemd of its own as after a login.
useradd --uid 54321 --user-group --create-home tester
mkdir -p /var/lib/systemd/linger
touch /var/lib/systemd/linger/tester

echo vm >/etc/hostname
echo '127.0.0.1 localhost vm' >/etc/hosts
cp "$here/tests.service" /etc/systemd/system/
exec /sbin/init --unit=tests.service
