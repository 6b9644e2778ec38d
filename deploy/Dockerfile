# From the top of a checkout: docker build -f deploy/Dockerfile -t idmint .

FROM node:22-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
# For a SQLite store: -v idmint:/data -e IDMINT_STORE=sqlite:/data/ids.db. A new named volume takes this owner.
# It is no VOLUME, as an unnamed one would hide a missing -v until the container is made anew.
# Whatever the store, run the image once with the command init before it first serves.
RUN install -d -o node -g node /data
USER node
# No store can be made here. One made by default would go with the container, and the next would start again at 1.
WORKDIR /app
ENV NODE_ENV=production IDMINT_HOST=0.0.0.0
EXPOSE 7070
# With server.tls the first try is cut off, and the second answers. Its certificate is for another name than 127.0.0.1.
HEALTHCHECK --interval=5s --timeout=3s --start-period=20s \
  CMD ["node", "-e", "const ask = (scheme) => require(scheme).get(`${scheme}://127.0.0.1:${process.env.IDMINT_PORT ?? 7070}/readyz`, { rejectUnauthorized: false }, (reply) => process.exit(reply.statusCode === 200 ? 0 : 1)); ask('http').on('error', () => ask('https'))"]
ENTRYPOINT ["node", "/app/dist/cli/main.js"]
CMD ["serve"]
