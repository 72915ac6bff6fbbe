# Runs in a root made of the packages' bare payloads, and turns it into one that dpkg has installed.
set -eu
export DEBIAN_FRONTEND=noninteractive
cd /debs

mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates
touch /var/lib/dpkg/status /var/lib/dpkg/available
cat > /etc/dpkg/dpkg.cfg.d/patchgate <<END
force-unsafe-io
path-exclude /usr/share/doc/*
path-include /usr/share/doc/*/copyright
path-exclude /usr/share/info/*
path-exclude /usr/share/locale/*
path-exclude /usr/share/man/*
END

# Other packages' scripts take awk, the system's users and dpkg's own record for granted.
ln -s mawk /usr/bin/awk
for name in base-passwd base-files dpkg libc6 perl-base mawk debconf; do
    dpkg --force-depends --force-confnew --install "$name"_*.deb
done
dpkg --force-depends --force-confnew --skip-same-version --unpack ./*.deb
dpkg --force-confnew --configure --pending
test -z "$(dpkg --audit | grep -v -e md5sums -e '^$' || true)"
grep -q '^hosts:.*myhostname' /etc/nsswitch.conf

cd /
find /usr/share/doc -type f ! -name copyright -delete
rm -rf /debs /usr/share/info/* /usr/share/locale/* /usr/share/man/*
rm -f /var/log/*.log /var/cache/debconf/*-old /var/cache/ldconfig/aux-cache /var/lib/dpkg/*-old
# It only looks for Ubuntu's crash reporter, at every start of Python.
rm /usr/lib/python3*/sitecustomize.py

find /usr -name __pycache__ -prune -exec rm -r {} +
python3 -B -m compileall -q -j 0 --invalidation-mode unchecked-hash /usr/lib/python3.*/
