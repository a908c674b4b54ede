# MariaDB, from Debian.

# The -core packages have the programs, and no system service.
mariadb_install() {
    { have mariadbd && have mariadb; } || apt_install mariadb-server-core mariadb-client-core
}

mariadb_create() { create_mysqld mariadb-install-db --skip-test-db --skip-name-resolve; }
mariadb_launch() { launch_mysqld mariadbd; }
mariadb_ready() { ping_mysqld mariadb; }
mariadb_url() { echo "mariadb://sendoff:$password@127.0.0.1:$port/mysql"; }
