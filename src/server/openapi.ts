import type { FastifyDynamicSwaggerOptions } from '@fastify/swagger';
import { jsonSchemaTransform } from 'fastify-type-provider-zod';
import { version } from './package.js';
import { PROBLEM_TYPE } from './problem.js';
import { Problem } from './schemas.js';

const FAILURE = { description: 'What went wrong.', content: { [PROBLEM_TYPE]: { schema: Problem } } };

/** The document is made from the routes' own schemas. Routes with no `operationId` are left out. */
export const OPENAPI: FastifyDynamicSwaggerOptions = {
  openapi: {
    openapi: '3.1.0',
    info: { title: 'idmint', version, description: 'IDs that never repeat. IDs and counter values are JSON strings.' },
    components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
  },
  transform: (route) => {
    const { schema } = route;
    const response = { ...(schema?.response as object), default: FAILURE };
    const security = route.route.config?.right ? [{ token: [] }] : [];
    return jsonSchemaTransform({ ...route, schema: { ...schema, response, security, hide: !schema?.operationId } });
  },
};
