# From the repository's root: docker build -f deploy/Dockerfile -t tickwire:local .
ARG PYTHON=3.11

FROM python:${PYTHON}-bookworm AS build
WORKDIR /src
COPY pyproject.toml setup.py README.md LICENSE ./
COPY sdk sdk
COPY transports transports
# TICKWIRE_COMPILE=1 fails the build where it would otherwise fall back to interpreted code.
RUN python -m venv /opt/tickwire \
    && TICKWIRE_COMPILE=1 /opt/tickwire/bin/pip install --no-cache-dir ".[fleet]"

FROM python:${PYTHON}-slim-bookworm
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin tickwire \
    && install -d -o tickwire -m 700 /var/lib/tickwire
COPY --from=build /opt/tickwire /opt/tickwire
# Put your own game here.
COPY examples/fleet/server.py /app/server.py
ENV PATH=/opt/tickwire/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
EXPOSE 7700/udp
CMD ["tickwire", "rendezvous", "--listen", ":7700", "--identity", "/var/lib/tickwire/rendezvous.key"]
