# Targets: serve (the default), train and mlflow. docs/deployment.md describes the build arguments.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS base
# LightGBM links to libgomp. tini passes on SIGTERM, which process 1 would otherwise ignore.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /tmp --no-create-home ringfence \
    && install --directory --owner ringfence --group ringfence /data \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
WORKDIR /data
ENTRYPOINT ["tini", "--"]

FROM base AS mlflow
# Pinned, because a newer server refuses its database until `mlflow db upgrade` has been run.
ARG MLFLOW_VERSION=3.19.0
RUN pip install "mlflow==$MLFLOW_VERSION"
ENV MLFLOW_BACKEND_STORE_URI=sqlite:////data/mlflow.db \
    MLFLOW_ARTIFACTS_DESTINATION=/data/artifacts \
    MLFLOW_SERVER_ALLOWED_HOSTS=mlflow:5000,localhost:*,127.0.0.1:* \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI=""
USER 10001:10001
EXPOSE 5000
# Every replica asks for the champion each second, which would fill an access log.
CMD ["mlflow", "server", "--host", "0.0.0.0", "--workers", "1", "--uvicorn-opts=--no-access-log"]

FROM base AS wheel
COPY . /src
RUN pip wheel --no-deps --wheel-dir /dist /src \
    && python -c "import tomllib; print(*tomllib.load(open('/src/pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
        > /dist/requirements.txt

FROM base AS installed
# The libraries come first, so that a change to the code reuses their layer.
COPY --from=wheel /dist/requirements.txt /opt/dist/
ARG TORCH_INDEX
RUN pip install --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "$(grep ^torch /opt/dist/requirements.txt)" \
    && pip install --requirement /opt/dist/requirements.txt
COPY --from=wheel /dist/*.whl /opt/dist/
# The import compiles the service's loops for this CPU. Code for any CPU would be slower.
ENV NUMBA_CACHE_LOCATOR_CLASSES=ringfence.compiled.ReadOnlyLocator
RUN pip install --no-deps /opt/dist/*.whl && python -c "import service.app"
ENV RINGFENCE_HOME=/data
USER 10001:10001

FROM installed AS train
CMD ["ringfence", "retrain"]

FROM installed AS serve
EXPOSE 8000
CMD ["ringfence", "serve", "--host", "0.0.0.0"]
