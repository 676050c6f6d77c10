# One image for sites and the coordinator. From the repository's root:
#   docker build -f deploy/Dockerfile -t thyrofed .
FROM python:3.11-slim

COPY pyproject.toml README.md LICENSE /source/
COPY shared /source/shared
COPY client /source/client
COPY server /source/server
COPY simulations /source/simulations
RUN pip install --no-cache-dir /source && rm -rf /source

# Everything that is written goes under /folder, so any user id can run this on a read-only root.
# Torch asks for a user's name, which an id from outside does not have here.
ENV HOME=/folder XDG_CACHE_HOME=/folder/cache USER=thyrofed PYTHONUNBUFFERED=1
WORKDIR /folder
USER 1000:1000
ENTRYPOINT ["thyrofed"]
