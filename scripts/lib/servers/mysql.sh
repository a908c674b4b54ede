# MySQL, from conda-forge.

MYSQL_VERSION=${SENDOFF_MYSQL_VERSION:-8.4.2}

mysql_prefix() { echo "$CACHE/mysql-$MYSQL_VERSION"; }

mysql_install() {
    conda_install "$(mysql_prefix)" mysql "mysql-server=$MYSQL_VERSION" "mysql-client=$MYSQL_VERSION" &&
        { [[ -d $(mysql_prefix)/data ]] || mysql_initialize; }
}

# This takes seconds, and many tests start a server of their own, so each gets a copy of the result.
mysql_initialize() {
    local dir
    dir=$(mktemp -d "$(mysql_prefix)/new-XXXXXX") || return
    # Without auto.cnf, each copy gets a UUID of its own. The move fails if another process was quicker.
    create_mysqld "$(mysql_prefix)/bin/mysqld" --initialize && rm "$dir/data/auto.cnf" &&
        mv --no-target-directory "$dir/data" "$(mysql_prefix)/data"
    rm -rf "$dir"
    [[ -d $(mysql_prefix)/data ]]
}

mysql_create() {
    ln -s "$(mysql_prefix)/bin" "$dir/bin" && write_admin_sql && mkdir "$dir/tmp" &&
        cp -a "$(mysql_prefix)/data" "$dir/"
}

mysql_launch() {
    launch_mysqld "$dir/bin/mysqld" --basedir="$(realpath "$dir/bin/..")" --loose-mysqlx=OFF --server-id="$port"
}

# The copy has everything up to the end of its last binary log. Without auto.cnf it gets a UUID of its own.
mysql_follow() {
    local log size
    log=$(basename "$(tail -n 1 "$dir/data/binlog.index")") && size=$(stat -c %s "$dir/data/$log") &&
        rm "$dir/data/auto.cnf" && mysql_launch && await_ready || return
    mysql_client "$dir/bin/mysql" <<SQL
SET GLOBAL super_read_only = ON;
CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = $primary_port, SOURCE_USER = 'sendoff',
    SOURCE_PASSWORD = '$password', GET_SOURCE_PUBLIC_KEY = 1, SOURCE_CONNECT_RETRY = 1,
    SOURCE_LOG_FILE = '$log', SOURCE_LOG_POS = $size;
START REPLICA;
SQL
}

mysql_ready() { ping_mysqld "$dir/bin/mysql"; }
mysql_url() { echo "mysql://sendoff:$password@127.0.0.1:$port/mysql"; }
