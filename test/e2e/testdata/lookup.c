/* Calls getaddrinfo for its argument. Built with musl-gcc, it is a musl client. */
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv) {
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
	int status = argc == 2 ? getaddrinfo(argv[1], NULL, &hints, &found) : EAI_FAIL;
	if (status != 0)
		fprintf(stderr, "%s\n", gai_strerror(status));
	return status != 0;
}
