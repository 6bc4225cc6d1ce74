FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY worker_sdk worker_sdk
COPY server server
RUN python -m venv --without-pip /opt/evalplane \
    && pip --python /opt/evalplane/bin/python install --no-cache-dir --constraint constraints.txt '.[server]' \
    && find /opt/evalplane -type d -name tests -prune -exec rm -r {} +

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home evalplane && install -d -o evalplane -m 700 /data
COPY --from=build /opt/evalplane /opt/evalplane
ENV PATH=/opt/evalplane/bin:$PATH EVALPLANE_LOG_FORMAT=json
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 7420 7421
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 7421, timeout=4); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
# It refuses to start until it is given --tls-cert and --tls-key, or --insecure.
ENTRYPOINT ["evalplane", "serve", "--json", "--listen", "0.0.0.0:7420", "--http-listen", "0.0.0.0:7421"]
