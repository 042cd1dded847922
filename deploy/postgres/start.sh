# Makes the database at the first start, and runs the server. The login txmesh owns the archive, and reader may only
# read it. The superuser has no password, so nobody can log in as it.
set -eu
data="/var/lib/postgresql/archive"
if [ ! -d "$data" ]; then
  rm -rf "$data.new"
  initdb --username postgres --auth reject --encoding UTF8 --no-locale "$data.new"
  echo "host all all all scram-sha-256" >"$data.new/pg_hba.conf"
  single() { postgres --single -D "$data.new" -c exit_on_error=on "$1" >/dev/null; }
  single postgres <"/secrets/roles.sql"
  echo "ALTER DEFAULT PRIVILEGES FOR ROLE txmesh GRANT SELECT ON TABLES TO reader" | single txmesh
  mv "$data.new" "$data"
fi
exec postgres -D "$data" -h 0.0.0.0 -p 5432 -k "" -c max_connections=200
