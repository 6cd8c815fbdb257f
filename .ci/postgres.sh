#!/bin/sh
# Installs Debian's PostgreSQL, and openssl for its certificates. The tests make their own clusters,
# so the package is told to make none.
set -eu

if ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 && command -v openssl >/dev/null; then
    exit 0
fi

export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq -y --no-install-recommends postgresql-common openssl
mkdir -p /etc/postgresql-common/createcluster.d
echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/assize.conf
apt-get install -qq -y --no-install-recommends postgresql
