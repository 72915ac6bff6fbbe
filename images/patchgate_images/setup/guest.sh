# Makes an image ready for the sandbox. $1 holds the guest, and $2 is Python's folder for packages.
set -eu

mkdir -p "$2"
printf '%s\n' "$1" 'import patchgate_guest.paths' > "$2/patchgate.pth"

echo 'gate:x:1000:1000::/tmp/home:/bin/bash' >> /etc/passwd
echo 'gate:x:1000:' >> /etc/group
install -d -o 1000 -g 1000 /work /tmp/home
printf '[safe]\n\tdirectory = *\n' >> /etc/gitconfig
