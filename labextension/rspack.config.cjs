// Hashed ids take in the checkout's path, so the build would differ from one machine to the next.
module.exports = { optimization: { moduleIds: 'natural' } };
