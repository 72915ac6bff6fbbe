# Adds the packages in /debs to the base. Their names sort each after those it needs.
set -eu
export DEBIAN_FRONTEND=noninteractive

printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d  # no package may start its service
chmod +x /usr/sbin/policy-rc.d
dpkg --force-depends --force-confnew --unpack /debs/*.deb
dpkg --force-confnew --configure --pending

rm -rf /debs
rm -f /var/log/*.log /var/cache/debconf/*-old /var/cache/ldconfig/aux-cache /var/lib/dpkg/*-old
