FROM python:3.15-slim AS build
COPY . /source
RUN /source/deploy/make-venv /usr/local/bin/python3 /opt/patchgate

FROM python:3.15-slim
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/patchgate /opt/patchgate
ENV PATH=/opt/patchgate/bin:$PATH PATCHGATE_HOME=/data
CMD ["patchgate", "serve", "--listen", "0.0.0.0:7600", "--http", "0.0.0.0:7601"]
