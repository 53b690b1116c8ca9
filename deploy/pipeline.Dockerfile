# ensembay's image, plus a source folder and the packages of its requirements.txt. `ensembay image`
# builds both. The context is that folder.
ARG ENSEMBAY_IMAGE
FROM ${ENSEMBAY_IMAGE}

# The packages stay out of ENSEMBAY_HOME, where a volume would hide them.
ENV ENSEMBAY_SOURCE=/opt/ensembay/pipeline \
    ENSEMBAY_PACKAGES=/opt/ensembay/pipeline-packages

USER 0
COPY --chown=1000:1000 . ${ENSEMBAY_SOURCE}
RUN install -d -o 1000 -g 1000 "$ENSEMBAY_PACKAGES"

USER 1000:1000
RUN ensembay check "$ENSEMBAY_SOURCE" \
    && UV_NO_CACHE=1 ensembay install-requirements "$ENSEMBAY_SOURCE"
