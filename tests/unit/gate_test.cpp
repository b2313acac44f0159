#include "psbench/transport/net/gate.h"

#include <gtest/gtest.h>
#include <poll.h>

namespace psbench::transport::net {
namespace {

class GateTest : public testing::Test {
 protected:
  FileDescriptor visit(const std::string& token, std::uint64_t id) {
    FileDescriptor socket = make_socket(AF_INET);
    knock(socket, gate_.address(), token, id, waiter_);
    return socket;
  }

  Waiter waiter_{false};
  Gate gate_{make_socket(AF_INET), Address::resolve("127.0.0.1", 0), "secret"};
};

TEST_F(GateTest, DropsAWrongTokenAndKeepsItsIdForThePeer) {
  const FileDescriptor stranger = visit("secreT", 7);
  EXPECT_TRUE(poll_one(stranger.get(), POLLRDHUP, std::chrono::seconds(2)));
  const FileDescriptor peer = visit("secret", 7);
  const FileDescriptor admitted = gate_.claim(7, waiter_);
  ::send(peer.get(), "x", 1, 0);
  EXPECT_TRUE(poll_one(admitted.get(), POLLIN, std::chrono::seconds(2)));
}

TEST_F(GateTest, AdmitsAPeerThatWasBusyBetweenConnectingAndGreeting) {
  const FileDescriptor peer = make_socket(AF_INET);
  connect_to(peer, gate_.address(), waiter_);
  ASSERT_FALSE(poll_one(peer.get(), POLLRDHUP, std::chrono::seconds(4)));
  const std::string greeting = "secret" + std::string(sizeof(std::uint64_t), 0);
  send_all(peer, std::as_bytes(std::span(greeting)), waiter_);
  EXPECT_TRUE(gate_.claim(0, waiter_));
}

TEST_F(GateTest, ACrowdOfSilentStrangersShutsNobodyOut) {
  std::vector<FileDescriptor> crowd;
  for (int i = 0; i < 300; ++i) {
    connect_to(crowd.emplace_back(make_socket(AF_INET)), gate_.address(), waiter_);
  }
  const FileDescriptor peer = visit("secret", 1);
  EXPECT_TRUE(gate_.claim(1, waiter_));
  EXPECT_TRUE(poll_one(crowd.front().get(), POLLRDHUP, std::chrono::seconds(2)));
}

}  // namespace
}  // namespace psbench::transport::net
