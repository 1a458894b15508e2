# A team's MLflow server with PostgreSQL. See README.md beside this file.
name: locum-mlflow
services:
  database:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in mlflow/.env}
    healthcheck:
      test: [CMD, pg_isready, --username, mlflow]
      interval: 5s
    networks: [inside]
    volumes: [database:/var/lib/postgresql/data]
  server:
    build: .
    restart: unless-stopped
    depends_on:
      database: {condition: service_healthy}
    environment:
      # Apart from the address, so that any password will do and no log shows it.
      PGPASSWORD: ${POSTGRES_PASSWORD}
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@database/mlflow
    networks: [inside, default]
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    volumes: [artifacts:/artifacts]
networks:
  inside: {internal: true}
volumes:
  database:
  artifacts:
