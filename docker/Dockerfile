FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv && python -m venv /opt/pdl1
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY sql sql
COPY pdl1_assets pdl1_assets
RUN uv pip install --no-cache --compile-bytecode --python /opt/pdl1/bin/python --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --create-home --uid 1000 pdl1 && install --directory --owner pdl1 --mode 700 /data
COPY --from=build /opt/pdl1 /opt/pdl1
ENV PATH=/opt/pdl1/bin:$PATH PDL1_HOME=/data NUMBA_CACHE_DIR=/home/pdl1/.cache/numba
USER 1000
WORKDIR /data
CMD ["pdl1", "--help"]
