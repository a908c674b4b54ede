# The orders example: an API, workers and MySQL 8. See docs/guides/deploy.md.
name: sendoff-orders

x-orders: &orders
  build:
    context: ..
    target: orders
  restart: unless-stopped
  read_only: true
  depends_on:
    mysql:
      condition: service_healthy

x-database: &database
  DATABASE_URL: mysql://app:${DB_PASSWORD:?set it to a password of letters and digits}@mysql/shop

services:
  mysql:
    image: mysql:8.4
    command: [--innodb-redo-log-capacity=2G]
    environment:
      MYSQL_DATABASE: shop
      MYSQL_USER: app
      MYSQL_PASSWORD: ${DB_PASSWORD}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    healthcheck:
      # Connects over TCP, because the temporary server that initializes MySQL has no TCP port.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 2s
      start_period: 2m
    volumes: [mysql:/var/lib/mysql]

  api:
    <<: *orders
    environment:
      <<: *database
      SCHEDULER_ENABLED: "false"
    ports: ["127.0.0.1:8080:8080"]

  worker:
    <<: *orders
    environment:
      <<: *database
      SCHEDULER_ENABLED: "true"
      ADMIN_TOKEN: ${ADMIN_TOKEN:?set it to at least 16 random characters}
      INVENTORY_URL: http://services:8080/reservations
      MAIL_URL: http://services:8080/mails
    # Docker chooses the host's port, so that there can be any number of workers.
    ports: ["127.0.0.1::8780"]
    healthcheck:
      test: [CMD, sendoff, health, --address, "127.0.0.1:8780"]
      interval: 10s
      timeout: 5s
    # Must be longer than the relay's shutdown_timeout.
    stop_grace_period: 30s
    deploy:
      replicas: 2

  # Stand-ins for the inventory and the mail service.
  services:
    <<: *orders
    command: [orders-services]
    # This program has no signal handler, so as process 1 it would ignore SIGTERM.
    init: true
    environment: *database

volumes:
  mysql:
