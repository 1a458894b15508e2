ARG BASE=python:3.12-slim
FROM ${BASE}
RUN pip install --no-cache-dir 'mlflow>=3.19,<4' psycopg2-binary \
 && useradd --create-home mlflow && install --directory --owner mlflow /artifacts
USER mlflow
WORKDIR /home/mlflow
# No telemetry, model catalogue, job runner or language-model gateway.
ENV MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false MLFLOW_ENABLE_AI_GATEWAY=false
CMD ["mlflow", "server", "--host", "0.0.0.0", "--port", "5000", "--workers", "2", "--artifacts-destination", "/artifacts"]
