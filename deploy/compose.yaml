name: runout

services:
  runout:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        FEATURES: ${FEATURES-default}
    entrypoint: [supervise.sh, --idle-on-status-2, runout]
    command:
      - stream
      - --fleet=/etc/runout/fleet.toml
      - --out=/var/lib/runout/out
      - --listen=0.0.0.0:8080
    environment:
      RUNOUT_BROKERS: kafka:19092
      RUNOUT_TOKEN: ${RUNOUT_TOKEN:?set it to the dashboard's access token}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./fleet.toml:/etc/runout/fleet.toml:ro
      - runout:/var/lib/runout
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # on-failure does not apply after a reboot. The entrypoint prevents restarts after status 2.
    restart: unless-stopped
    # SIGTERM drains and commits, and a failed store request is retried for 60 s.
    stop_grace_period: 120s
    # Unhealthy after status 2 and during a broker outage. The image has no HTTP client, so bash sends the request.
    healthcheck:
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/8080 && printf 'GET /readyz HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3
          && read -r _ status _ <&3 && [ "$$status" = 200 ]
      interval: 10s
      timeout: 5s
      start_period: 1m
    depends_on:
      sensor-topic:
        condition: service_completed_successfully

  # runout creates its other topics itself.
  sensor-topic:
    image: &kafka apache/kafka:4.4.0
    entrypoint: /opt/kafka/bin/kafka-topics.sh
    command: --bootstrap-server kafka:19092 --create --if-not-exists --topic runout.sensors --partitions 6
    depends_on:
      kafka:
        condition: service_healthy

  kafka:
    image: *kafka
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A topic that a reader created by accident would lack runout's settings, such as compaction.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # Waveforms outgrow the default of 1 MB.
      KAFKA_MESSAGE_MAX_BYTES: 16777216
      # Offsets and transactions require three brokers by default.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports:
      # Loopback only: this listener has no authentication.
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    restart: unless-stopped
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      timeout: 20s
      start_period: 2m

volumes:
  kafka:
  runout:
